# prcomp and princomp. From the project's root: Rscript tests/reference/pca.R
set.seed(1)
noise <- function(rows, columns) matrix(round(rnorm(rows * columns), 3), rows)
cloud <- noise(15, 4) %*% noise(4, 4)
tables <- list(
  heptathlon = as.matrix(read.csv("glmkit/datasets/heptathlon.csv", row.names = 1)[1:7]),
  large_means = cloud + 1e9,
  wide = noise(5, 12),
  tiny_last = cbind(cloud[, 1:3], cloud[, 1] - 2 * cloud[, 2] + 1e-7 * rnorm(15)),
  unlike_units = cloud %*% diag(c(1e4, 1, 1e-3, 10))
)
# Rounded to what the JSON holds, so that both sides start from the same numbers.
tables <- lapply(tables, function(x) array(as.numeric(sprintf("%.15g", x)), dim(x)))
figures <- function(x, scale) {
  fit <- prcomp(x, scale. = scale)
  list(sdev = fit$sdev, rotation = unname(fit$rotation), scores = unname(fit$x))
}
prcomps <- lapply(tables, function(x) list(data = unname(x), unscaled = figures(x, FALSE), scaled = figures(x, TRUE)))
princomps <- lapply(c(unscaled = FALSE, scaled = TRUE), function(cor) {
  fit <- princomp(tables$heptathlon, cor = cor)
  list(sdev = unname(fit$sdev), rotation = unname(unclass(fit$loadings)), scores = unname(fit$scores))
})
jsonlite::write_json(list(prcomp = prcomps, princomp = princomps), "tests/reference/pca.json", digits = I(15))
