# Marginal means with nested factors, ratios and Satterthwaite df. Run from this directory: Rscript means.R
suppressMessages({
  library(emmeans)
  library(clubSandwich)
  library(jsonlite)
})
emm_options(msg.nesting = FALSE, msg.interaction = FALSE)

# Twelve subjects in six sites in three groups, unbalanced at every stage. `plot` reuses its labels in each group.
set.seed(1)
subjects <- data.frame(
  id = sprintf("i%02d", 1:12),
  site = paste0("s", c(1, 1, 2, 3, 3, 3, 4, 4, 5, 6, 6, 6)),
  g = rep(c("a", "b", "c"), c(6, 3, 3)),
  plot = paste0("p", c(1, 1, 2, 3, 3, 3, 1, 1, 2, 1, 1, 1)),
  sex = rep(c("f", "m"), 6),
  treated = c(0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1)
)
data <- subjects[rep(1:12, rep(c(4, 5, 6), 4)), ]
data$time <- ave(data$id, data$id, FUN = function(id) rep_len(c("t1", "t2"), length(id)))
data$x <- round(runif(nrow(data), 0, 4), 2)
data$y <- round(exp(rnorm(nrow(data), 1 + 0.2 * data$x + 0.3 * (data$g == "b"), 0.3)), 2)
data$count <- rpois(nrow(data), data$y)
rownames(data) <- NULL

format_table <- function(result, keys) {
  table <- as.data.frame(summary(result, infer = TRUE, type = "response"))
  limits <- table[grep("CL$", names(table))]
  data.frame(
    lapply(table[keys], as.character),
    estimate = table[[match("SE", names(table)) - 1]], std_error = table$SE,
    conf_low = limits[[1]], conf_high = limits[[2]]
  )
}

record_means <- function(formula, term, by = NULL, at = list(), family = "gaussian") {
  fit <- if (family == "gaussian") lm(formula, data) else glm(formula, family, data, epsilon = 1e-12)
  means <- emmeans(fit, term, by = by, at = at, data = data)
  call <- list(term = term, by = by, at = at)
  record <- list(
    formula = formula, family = family, call = call[lengths(call) > 0],
    means = format_table(means, names(means@levels))
  )
  if (family == "gaussian") {
    pairs <- pairs(means)
    record$contrasts <- format_table(pairs, c("contrast", by))
    record$contrasts$p_value <- summary(pairs)$p.value
  }
  record
}

nested <- list(
  parent = record_means("y ~ g / site", "g"),
  child = record_means("y ~ g / site", "site"),
  child_by_parent = record_means("y ~ g / site + x", "site", by = "g", at = list(g = c("a", "b"))),
  reused_labels = record_means("y ~ g / plot + x", "g"),
  reused_labels_child = record_means("y ~ g / plot + x", "plot"),
  three_stages = record_means("y ~ g / site / id", "g"),
  middle_stage = record_means("y ~ g + site + id + x", "site"),
  by_data = record_means("y ~ id + g * time", "g", by = "time"),
  crossed_factor = record_means("y ~ id + g * time + x", "time"),
  two_parents = record_means("y ~ id + g * sex", "g"),
  numeric_parent = record_means("y ~ id + treated + x", "treated"),
  separate_slopes = record_means("y ~ (g / site) * x", "g", at = list(x = 1)),
  chosen_children = record_means("y ~ g / site", "g", at = list(site = c("s1", "s3", "s4", "s6"))),
  poisson = record_means("count ~ g / site + x", "g", family = "poisson")
)
nested$numeric_parent$contrasts <- NULL

# emmeans adjusts the contrasts, given the CR2 covariance and a function for each one's Satterthwaite df.
fit <- lm(y ~ g + x, data)
covariance <- vcovCR(fit, data$id, type = "CR2")
compute_df <- function(k, ...) linear_contrast(fit, covariance, matrix(k, 1))$df
grid <- emmeans(fit, "g", vcov. = as.matrix(covariance))
grid@dffun <- compute_df
record_with_df <- function(result, keys) {
  table <- summary(result, infer = TRUE)
  cbind(format_table(result, keys), df = table$df, p_value = table$p.value)
}
clustered <- lapply(
  c(tukey = "tukey", sidak = "sidak", bonferroni = "bonferroni", holm = "holm", none = "none"),
  function(adjust) record_with_df(pairs(grid, adjust = adjust), "contrast")
)
clustered$dunnett <- record_with_df(contrast(grid, "trt.vs.ctrl"), "contrast")
clustered$means <- record_with_df(grid, "g")
clustered$means$p_value <- NULL

record_combination <- function(fit, k) {
  result <- linear_contrast(fit, vcovCR(fit, data$id, type = "CR2"), matrix(k, 1))
  list(std_error = result$SE, df = result$df)
}
b <- unname(coef(fit))
clustered$slope <- record_combination(fit, c(0, 0, 0, 1))
clustered$ratio <- record_combination(fit, c(0, 1 / b[4], 0, -b[2] / b[4]^2))
clustered$threshold <- record_combination(fit, c(1, 0, 0, (4 - b[1]) / b[4]) / b[4])
wave <- lm(y ~ cos(x) + sin(x), data)
b <- unname(coef(wave))
clustered$amplitude <- record_combination(wave, c(0, b[2:3]) / sqrt(sum(b[2:3]^2)))

ratios <- format_table(pairs(emmeans(lm(log10(y) ~ g + x, data), "g")), "contrast")
ratios$std_error <- NULL

writeLines(
  toJSON(list(data = data, nested = nested, clustered = clustered, ratios = ratios),
    dataframe = "columns", auto_unbox = TRUE, digits = I(10), na = "null"
  ),
  "means.json"
)
