# Reference values for subset= and offset=. Run from this directory: Rscript row_options.R
suppressMessages({library(MASS); library(splines); library(jsonlite)})

describe_fit <- function(fit) list(
  estimate = unname(coef(fit)), std_error = unname(sqrt(diag(vcov(fit)))), nobs = nobs(fit),
  dropped = length(fit$na.action), aic = AIC(fit), null_deviance = fit$null.deviance
)
control <- glm.control(epsilon = 1e-13)
births <- birthwt
births$age[seq(1, 189, by = 10)] <- NA
births$ftv[seq(3, 189, by = 7)] <- NA

conditions <- c(
  "age > 22", "age != 20", "!(age > 22)", "age > 22 | smoke == 1", "age > 22 & ftv > 0", "!(age > 22 & ftv > 0)",
  "!(ftv %in% c(1, 2))", "!is.na(age) & age > 22", "(age < 20 | ftv > 1) & lwt > 100", "lwt > median(lwt)"
)
subsets <- lapply(setNames(conditions, conditions), function(condition) {
  mask <- eval(parse(text = condition), births)
  describe_fit(glm(low ~ lwt + smoke, binomial, births, subset = mask, control = control))
})
results <- list(
  subsets = subsets,
  transforms = describe_fit(glm(bwt ~ ns(lwt, 3) + scale(age) + factor(race), data = birthwt, subset = race > 1)),
  offset = describe_fit(glm(Claims ~ District + offset(as.numeric(Holders > 100)), poisson, Insurance,
                            offset = log(Holders), subset = Holders > 20, control = control))
)
write_json(results, "row_options.json", digits = 12, auto_unbox = TRUE)
