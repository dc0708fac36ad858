# Predictions, residuals and leverage of mixed, two-part and smooth models.
# Run from the project's root: Rscript tests/reference/predictions.R
suppressMessages({library(lme4); library(glmmTMB); library(pscl); library(mgcv)})
read_dataset <- function(name) read.csv(file.path("glmkit", "datasets", paste0(name, ".csv")))
rows <- c(1, 7, 23, 40, 56)
summarize_predictions <- function(fit, ...) {
  predictions <- predict(fit, se.fit = TRUE, ...)
  list(estimate = unname(predictions$fit[rows]), std_error = unname(predictions$se.fit[rows]))
}

sleep <- read_dataset("sleepstudy")
linear <- lmer(Reaction ~ Days + (Days | Subject), sleep)
herds <- read_dataset("cbpp")
logistic <- glmmTMB(cbind(incidence, size - incidence) ~ factor(period) + (1 | herd), herds, binomial)
# The population's probability in the first period, with its delta-method error in the intercept and the log SD.
compute_average <- function(p) integrate(function(z) plogis(p[1] + exp(p[2]) * z) * dnorm(z), -10, 10)$value
estimates <- logistic$fit$par[c(1, 5)]
gradient <- numDeriv::grad(compute_average, estimates)
average_error <- sqrt(drop(gradient %*% vcov(logistic, full = TRUE)[c(1, 5), c(1, 5)] %*% gradient))
students <- read_dataset("biochemists")
inflated <- glmmTMB(art ~ fem + ment, students, nbinom2, ziformula = ~ment)
hurdled <- hurdle(art ~ fem + ment | ment, students)
smooth <- gam(accel ~ s(times), data = read_dataset("mcycle"), method = "REML")

results <- list(
  rows = rows - 1,
  linear = list(fitted = fitted(linear)[rows], leverage = hatvalues(linear)[rows], residual = resid(linear)[rows]),
  logistic = list(
    conditional = summarize_predictions(logistic),
    zero = summarize_predictions(logistic, re.form = NA),
    average = c(compute_average(estimates), average_error),
    pearson = resid(logistic, "pearson")[rows]
  ),
  inflated = list(
    overall = summarize_predictions(inflated, type = "response"),
    mean = summarize_predictions(inflated, type = "conditional"),
    zero = summarize_predictions(inflated, type = "zprob")
  ),
  hurdle = list(
    fitted = fitted(hurdled)[rows],
    pearson = resid(hurdled, "pearson")[rows],
    frequencies = colSums(predict(hurdled, type = "prob"))[1:6]
  ),
  smooth = c(summarize_predictions(smooth), list(leverage = smooth$hat[rows]))
)
jsonlite::write_json(results, "tests/reference/predictions.json", digits = 9)
