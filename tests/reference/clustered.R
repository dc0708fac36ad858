# Clustered and Newey-West inference from clubSandwich, sandwich and emmeans.
# Run in this directory: Rscript clustered.R
suppressMessages({ library(clubSandwich); library(jsonlite); library(MASS); library(sandwich) })

set.seed(11)
site <- sample(rep(1:12, c(3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 18, 24)))
row_count <- length(site)
d <- data.frame(
  site, year = sample(1:7, row_count, TRUE), shift = sample(1:5, row_count, TRUE), arm = c("a", "b", "c")[site %% 3 + 1],
  h = sample(c("u", "v"), row_count, TRUE), x = round(rnorm(row_count) + rnorm(12)[site], 2),
  w = round(runif(row_count, 0.5, 3), 1), exposure = sample(1:4, row_count, TRUE)
)
eta <- 0.4 * d$x + 0.3 * (d$h == "v") + rnorm(12, sd = 0.4)[site]
d$y <- round(rgamma(row_count, 5, 5 / exp(eta)), 3)
d$event <- rbinom(row_count, 1, plogis(eta))
d$count <- rnbinom(row_count, mu = exp(eta) * d$exposure, size = 3)

control <- glm.control(epsilon = 1e-15, maxit = 200)
counts <- count ~ arm + x + h + offset(log(exposure))
fits <- list(
  gaussian = glm(y ~ arm + x + h, gaussian, d),
  weighted = glm(y ~ arm + x + h, gaussian, d, weights = w),
  binomial = glm(event ~ arm + x + h, binomial, d, control = control),
  probit = glm(event ~ arm + x + h, binomial("probit"), d, control = control),
  poisson = glm(counts, poisson, d, control = control),
  gamma = glm(y ~ arm + x + h, Gamma("log"), d, control = control),
  negbin = suppressWarnings(glm.nb(counts, d, control = glm.control(epsilon = 1e-13, maxit = 200)))
)

# The unweighted lm of the rows scaled by the square roots of their working weights.
fit_scaled_rows <- function(fit) {
  root <- sqrt(weights(fit, "working"))
  x <- model.matrix(fit) * root
  lm(z ~ 0 + x, list(x = x, z = drop(x %*% coef(fit)) + root * residuals(fit, "working")))
}
test_combinations <- function(fit, combinations) {
  table <- linear_contrast(fit_scaled_rows(fit), "CR2", cluster = d$site, contrasts = combinations)
  list(estimate = table$Est, std_error = table$SE, df = table$df, conf_low = table$CI_L, conf_high = table$CI_U,
       p_value = 2 * pt(-abs(table$Est / table$SE), table$df))
}
test_jointly <- function(fit, constraints) {
  test <- Wald_test(fit_scaled_rows(fit), constraints, "CR2", cluster = d$site, test = "HTZ")
  data.frame(df = test$df_num, df_resid = test$df_denom, statistic = test$Fstat, p_value = test$p_val)
}
select_coefficients <- function(fit, indices) diag(length(coef(fit)))[indices, , drop = FALSE]
get_errors <- function(covariance) unname(sqrt(diag(covariance)))

results <- lapply(fits, function(fit) list(
  coefs = test_combinations(fit, diag(5)),
  anova = do.call(rbind, lapply(list(2:3, 4, 5), function(i) test_jointly(fit, select_coefficients(fit, i)))),
  joint = test_jointly(fit, select_coefficients(fit, 2:4)),
  predictions = test_combinations(fit, unname(model.matrix(fit)[1:4, ])),
  means = test_combinations(fit, cbind(1, rbind(0, diag(2)), mean(d$x), 0.5)),
  contrasts = test_combinations(fit, cbind(0, rbind(-diag(2), c(1, -1)), 0, 0)),
  HC0 = get_errors(vcovCL(fit, d$site, type = "HC0")),
  HC1 = get_errors(vcovCL(fit, d$site, type = "HC1")),
  HC3 = get_errors(vcovCL(fit, d$site, type = "HC3")),
  two_way = get_errors(vcovCL(fit, d[c("site", "year")], type = "HC0")),
  three_way_hc1 = get_errors(vcovCL(fit, d[c("site", "year", "shift")], type = "HC1")),
  newey_west = get_errors(NeweyWest(fit, lag = floor(4 * (row_count / 100)^(2 / 9)), prewhite = FALSE)),
  newey_west_30 = get_errors(NeweyWest(fit, lag = 30, prewhite = FALSE))
))

fixed <- glm(y ~ x + h + factor(site), gaussian, d, weights = w)
results$fixed_effects <- list(
  coefs = test_combinations(fixed, select_coefficients(fixed, 2:3)),
  joint = test_jointly(fixed, select_coefficients(fixed, 2:3))
)
# More coefficients than clusters.
wide <- glm(y ~ x + h + factor(year) + factor(shift) + arm, gaussian, d)
results$wide <- list(
  coefs = test_combinations(wide, diag(15)), joint = test_jointly(wide, select_coefficients(wide, 10:13))
)
write_json(c(list(data = d), results), "clustered.json", dataframe = "columns", digits = I(11))
