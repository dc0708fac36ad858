# Means, contrasts, trends and thresholds of mixed, two-part and smooth models.
# Run from this directory: Rscript model_effects.R
suppressMessages({
  library(emmeans)
  library(lmerTest)
  library(glmmTMB)
  library(mgcv)
  library(jsonlite)
})
emm_options(lmer.df = "satterthwaite", msg.interaction = FALSE)

# Twenty subjects in two arms, each with an unequal number of rows under three conditions.
set.seed(2)
subject <- rep(1:20, rep(c(9, 12, 15, 12), 5))
n <- length(subject)
data <- data.frame(
  id = sprintf("s%02d", subject), arm = factor(c("control", "drug")[1 + subject %% 2]),
  g = factor(sample(c("a", "b", "c"), n, TRUE)), x = round(runif(n, 0, 4), 2)
)
eta <- with(data, 0.4 * (g == "b") - 0.3 * (arm == "drug") + rnorm(20, 0, 0.7)[subject] + (0.5 + rnorm(20, 0, 0.3)[subject]) * (x - 2))
data$y <- round(eta + rnorm(n, 0, 0.6), 2)
data$hit <- rbinom(n, 1, plogis(1.5 * eta))
data$count <- rpois(n, exp(1 + eta / 2)) * rbinom(n, 1, plogis(1.5 - (data$g == "c")))
data$wave <- round(with(data, sin(1.5 * x) * (1 + (arm == "drug")) + x + (g == "b") + rnorm(n, 0, 0.4)), 2)

format_table <- function(result, with_df = FALSE) {
  table <- as.data.frame(summary(result))
  formatted <- data.frame(estimate = table[[match("SE", names(table)) - 1]], std_error = table$SE)
  if (with_df) formatted$df <- table$df
  formatted
}
records <- list()
record <- function(name, model, method, call, table) {
  records[[name]] <<- list(model = model, method = method, call = call, table = table)
}
apply_delta_method <- function(compute_value, parameters, covariance) {
  gradients <- numDeriv::jacobian(compute_value, parameters, method.args = list(r = 2))
  data.frame(estimate = compute_value(parameters), std_error = sqrt(diag(gradients %*% covariance %*% t(gradients))))
}

model <- list(formula = "y ~ arm * x + g + (x | id)")
fit <- lmer(model$formula, data, control = lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10)))
record("linear_means", model, "means", list(term = "arm", by = "g"), format_table(emmeans(fit, "arm", by = "g"), TRUE))
record("linear_pairs", model, "contrasts", list(term = "g"), format_table(pairs(emmeans(fit, "g")), TRUE))
record("linear_response_pairs", model, "contrasts", list(term = "arm", scale = "response", random_effects = "average"),
  format_table(pairs(emmeans(fit, "arm")), TRUE))
trends <- emtrends(fit, "arm", "x")
record("linear_trends", model, "slopes", list(term = "x", by = "arm"), format_table(trends, TRUE))
record("linear_trend_pairs", model, "slopes", list(term = "x", by = "arm", pairwise = TRUE), format_table(pairs(trends), TRUE))

# Population averages, by adaptive quadrature, with errors in the fixed effects and the log standard deviation.
model <- list(formula = "hit ~ g + x + (1 | id)", family = "binomial")
fit <- glmmTMB(as.formula(model$formula), data, binomial)
record("logistic_pairs", model, "contrasts", list(term = "g"), format_table(pairs(emmeans(fit, "g"))))
average <- function(b, g, x) {
  sapply(c(0, b[2:3])[g] + b[1] + b[4] * x, function(eta) {
    integrate(function(z) plogis(eta + exp(b[5]) * z) * dnorm(z), -9, 9, rel.tol = 1e-11)$value
  })
}
record_average <- function(name, method, call, compute_value) {
  table <- apply_delta_method(compute_value, unname(fit$fit$par), vcov(fit, full = TRUE))
  record(name, model, method, c(call, random_effects = "average"), table)
}
record_average("average_means", "means", list(term = "g"), function(b) average(b, 1:3, mean(data$x)))
record_average("average_contrasts", "contrasts", list(term = "g", scale = "response", ref = "a"),
  function(b) average(b, 2:3, mean(data$x)) - average(b, 1, mean(data$x)))
record_average("average_slopes", "slopes", list(term = "g"),
  function(b) sapply(2:3, function(g) mean(average(b, g, data$x))) - mean(average(b, 1, data$x)))
record_average("average_threshold", "threshold", list(term = "x", p = 0.7, at = list(g = "a")),
  function(b) uniroot(function(x) average(b, 1, x) - 0.7, c(0, 9), tol = 1e-12)$root)

model <- list(formula = "count ~ g + x", family = "poisson", zero_inflation = "~ g")
fit <- glmmTMB(count ~ g + x, data, poisson, ziformula = ~g)
overall <- function(b, g, x) exp(b[1] + c(0, b[2:3])[g] + b[4] * x) * plogis(-b[5] - c(0, b[6:7])[g])
record_overall <- function(name, method, call, compute_value) {
  record(name, model, method, call, apply_delta_method(compute_value, unname(fit$fit$par), vcov(fit, full = TRUE)))
}
record_overall("overall_means", "means", list(term = "g"), function(b) overall(b, 1:3, mean(data$x)))
record_overall("overall_log_ratios", "contrasts", list(term = "g", ref = "a"), function(b) log(overall(b, 2:3, 0) / overall(b, 1, 0)))
record_overall("overall_slopes", "slopes", list(term = "g"),
  function(b) sapply(2:3, function(g) mean(overall(b, g, data$x))) - mean(overall(b, 1, data$x)))
record_overall("overall_threshold", "threshold", list(term = "x", p = 3, at = list(g = "b")), function(b) log(3 / overall(b, 2, 0)) / b[4])
record("mean_part_pairs", model, "contrasts", list(term = "g", part = "mean"), format_table(pairs(emmeans(fit, "g"))))
zero_grid <- emmeans(fit, "g", component = "zi")
record("zero_part_pairs", model, "contrasts", list(term = "g", part = "zero"), format_table(pairs(zero_grid)))
record("zero_part_means", model, "means", list(term = "g", part = "zero", scale = "link"), format_table(zero_grid))

model <- list(formula = "wave ~ g + arm + s(x, by=arm)")
fit <- gam(as.formula(model$formula), data = data, method = "REML")
record("smooth_means", model, "means", list(term = "g"), format_table(emmeans(fit, "g")))
record("smooth_pairs", model, "contrasts", list(term = "arm", by = "x", at = list(x = c(1, 3))),
  format_table(pairs(emmeans(fit, "arm", by = "x", at = list(x = c(1, 3))))))
derivatives <- (predict(fit, transform(data, x = x + 1e-5), "lpmatrix") - predict(fit, transform(data, x = x - 1e-5), "lpmatrix")) / 2e-5
record("smooth_slopes", model, "slopes", list(term = "x", by = "arm"),
  apply_delta_method(function(b) as.vector(tapply(derivatives %*% b, data$arm, mean)), coef(fit), vcov(fit)))
find_threshold <- function(b) {
  compute_distance <- function(x) drop(predict(fit, data.frame(x = x, g = "a", arm = "control"), "lpmatrix") %*% b) - 1
  uniroot(compute_distance, c(0, 1), tol = 1e-12)$root
}
record("smooth_threshold", model, "threshold", list(term = "x", p = 1, at = list(g = "a", arm = "control")),
  apply_delta_method(find_threshold, coef(fit), vcov(fit)))

writeLines(toJSON(list(data = data, records = records), dataframe = "columns", auto_unbox = TRUE, digits = I(8)), "model_effects.json")
