# psych::principal and FactoMineR::PCA. From the project's root: Rscript tests/reference/pca_components.R
# Data: bfi from psych (Revelle; GPL >= 2), and penguins from palmerpenguins (Horst, Hill and Gorman; CC0).
bfi <- psych::bfi[c(1:26, 28)]
bfi$gender <- c("male", "female")[bfi$gender]
penguins <- as.data.frame(palmerpenguins::penguins)[c(3:6, 1, 8)]
write.csv(bfi, gzfile("tests/reference/data/pca_bfi.csv.gz"), row.names = FALSE)
write.csv(penguins, gzfile("tests/reference/data/pca_penguins.csv.gz"), row.names = FALSE)
plain <- function(x) unname(unclass(as.matrix(x)))
rotate <- function(x, k, covar) {
  lapply(c(varimax = "varimax", promax = "promax", oblimin = "oblimin"), function(method) {
    fit <- psych::principal(x, k, rotate = method, covar = covar, cor = if (covar) "cov" else "cor")
    list(loadings = plain(fit$loadings), scores = plain(fit$scores[1:3, ]), variances = unname(fit$Vaccounted[1, ]),
         correlations = plain(if (is.null(fit$Phi)) diag(k) else fit$Phi))
  })
}
analyse <- function(data, k) {
  data <- na.omit(data)
  p <- ncol(data) - 2
  fit <- FactoMineR::PCA(data, ncp = k, quali.sup = p + 1, quanti.sup = p + 2, graph = FALSE)
  list(k = k, scaled = rotate(data[1:p], k, FALSE), coordinates = plain(fit$var$coord),
       contributions = plain(fit$var$contrib / 100), squared_cosines = plain(fit$var$cos2),
       correlations = plain(fit$quanti.sup$cor), centroids = plain(fit$quali.sup$coord))
}
results <- list(bfi = analyse(bfi, 5), penguins = analyse(penguins, 2))
results$bfi$unscaled <- rotate(na.omit(bfi[1:25]), 5, TRUE)
jsonlite::write_json(results, "tests/reference/pca_components.json", digits = I(9), auto_unbox = TRUE)
