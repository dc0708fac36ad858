# Writes quasi_variance.json: quasi-likelihood fits with other variance functions than those of the usual families.
# Run it in this directory.
data <- data.frame(
  x = 1:12,
  count = c(1, 0, 3, 2, 6, 3, 9, 4, 14, 8, 25, 13),
  share = c(0, 0.02, 0.01, 0.08, 0.05, 0.2, 0.12, 0.45, 0.3, 0.7, 0.55, 1)
)
fit_quasi <- function(formula, link, variance, start) {
  family <- quasi(link, "mu")
  family$variance <- variance
  family$validmu <- function(mu) TRUE
  # The deviance only stops the iterations, so any criterion that vanishes with the step serves.
  family$dev.resids <- function(y, mu, wt) wt * (y - mu)^2
  fit <- glm(formula, family, data, start = start, control = list(epsilon = 1e-15, maxit = 500))
  list(estimate = unname(coef(fit)), std_error = unname(sqrt(diag(vcov(fit)))))
}
jsonlite::write_json(list(
  data = as.list(data),
  square = fit_quasi(count ~ x, "log", function(mu) mu^2, c(0, 0.2)),
  quadratic = fit_quasi(count ~ x, "log", function(mu) mu + 0.3 * mu^2, c(0, 0.2)),
  unbounded = fit_quasi(count ~ x, "identity", function(mu) 1 + mu^2, c(0, 1)),
  wedderburn = fit_quasi(share ~ x, "logit", function(mu) (mu * (1 - mu))^2, c(-5, 0.5))
), "quasi_variance.json", digits = 10)
