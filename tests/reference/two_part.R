# Two-part and distributional models fitted by glmmTMB, with pscl and optim where it lacks a quantity.
# Run in this directory: Rscript two_part.R
# data/two_part_gasoline.csv holds three columns of GasolineYield (Prater 1956), from the R package betareg (GPL).
suppressMessages({ library(glmmTMB); library(jsonlite) })

read_table <- function(path) {
  table <- read.csv(path)
  transform(table, w = 1 + seq_len(nrow(table)) %% 3, cluster = seq_len(nrow(table)) %% 30)
}
bundled <- function(name) read_table(sprintf("../../glmkit/datasets/%s.csv", name))
tables <- list(
  biochemists = bundled("biochemists"), quine = bundled("quine"), cars = bundled("cars"), trees = bundled("trees"),
  cbpp = bundled("cbpp"), gasoline = read_table("data/two_part_gasoline.csv"),
  grouseticks = read_table("data/mixed_grouseticks.csv.gz")
)
tables$authors <- subset(tables$biochemists, art > 0)

model <- function(data, formula, family, ...) c(list(data = data, formula = formula, family = family), list(...))
articles <- "art ~ fem + mar + kid5 + phd + ment"
zeros <- "~ fem + mar + kid5 + phd + ment"
models <- list(
  inflated_poisson = model("biochemists", articles, "poisson", zero_inflation = zeros),
  inflated_negbin = model("biochemists", articles, "negbin", zero_inflation = zeros),
  inflated_weighted = model("biochemists", articles, "negbin", zero_inflation = "~ ment", weights = "w"),
  inflated_offsets = model("biochemists", "art ~ fem + offset(log(phd))", "poisson", zero_inflation = "~ kid5 + offset(-ment / 10)"),
  inflated_sqrt = model("biochemists", "art ~ fem + ment", "poisson", zero_inflation = "~ 1", link = "sqrt"),
  inflated_dispersion = model("biochemists", articles, "negbin", zero_inflation = "~ ment", dispersion = "~ fem"),
  inflated_binomial = model("cbpp", "cbind(incidence, size - incidence) ~ factor(period)", "binomial", zero_inflation = "~ 1"),
  inflated_probit = model("cbpp", "cbind(incidence, size - incidence) ~ factor(period)", "binomial", zero_inflation = "~ I(size / 10)", link = "probit"),
  hurdle_poisson = model("biochemists", articles, "poisson", hurdle = zeros),
  hurdle_negbin = model("biochemists", articles, "negbin", hurdle = zeros),
  hurdle_dispersion = model("biochemists", articles, "negbin", hurdle = "~ ment", dispersion = "~ kid5"),
  hurdle_gamma = model("quine", "Days ~ Eth + Age + Lrn", "gamma", hurdle = "~ Eth", link = "log"),
  hurdle_inverse = model("quine", "Days ~ Eth + Sex", "gamma", hurdle = "~ Eth", dispersion = "~ Sex", link = "inverse"),
  truncated_poisson = model("authors", articles, "truncated_poisson"),
  truncated_negbin = model("authors", articles, "truncated_negbin"),
  beta = model("gasoline", "fraction ~ factor(batch) + I(temp / 100)", "beta"),
  beta_dispersion = model("gasoline", "fraction ~ factor(batch) + I(temp / 100)", "beta", dispersion = "~ I(temp / 100)"),
  beta_cloglog = model("gasoline", "fraction ~ I(temp / 100)", "beta", link = "cloglog", weights = "w"),
  tweedie = model("quine", "Days ~ Eth + Sex + Age + Lrn", "tweedie"),
  tweedie_dispersion = model("quine", "Days ~ Eth + Age", "tweedie", dispersion = "~ Eth", weights = "w"),
  gaussian_dispersion = model("cars", "dist ~ speed", "gaussian", dispersion = "~ speed"),
  gamma_dispersion = model("trees", "Volume ~ log(Girth) + log(Height)", "gamma", dispersion = "~ Girth", link = "log"),
  negbin_dispersion = model("quine", "Days ~ Eth + Sex + Age", "negbin", dispersion = "~ Eth + Lrn"),
  mixed_inflated = model("grouseticks", "TICKS ~ factor(YEAR) + (1 | LOCATION)", "poisson", zero_inflation = "~ 1"),
  mixed_binomial = model("cbpp", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", "binomial", zero_inflation = "~ 1"),
  mixed_hurdle = model("grouseticks", "TICKS ~ factor(YEAR) + (1 | LOCATION)", "negbin", hurdle = "~ factor(YEAR)")
)

fit_model <- function(case) {
  is_counts <- case$family %in% c("poisson", "negbin")
  name <- if (is_counts && !is.null(case$hurdle)) paste0("truncated_", case$family) else case$family
  constructor <- switch(name, negbin = nbinom2, truncated_negbin = truncated_nbinom2, beta = beta_family, gamma = ziGamma, get(name))
  data <- tables[[case$data]]
  data$prior <- if (is.null(case$weights)) 1 else data$w
  start <- if (identical(case$link, "inverse")) list(beta = c(0.05, 0, 0)) else if (identical(case$link, "sqrt")) list(beta = c(1, 0, 0))
  fit <- glmmTMB(
    as.formula(case$formula), data, if (is.null(case$link)) constructor() else constructor(link = case$link),
    ziformula = as.formula(c(case$zero_inflation, case$hurdle, "~ 0")[1]),
    dispformula = as.formula(c(case$dispersion, "~ 1")[1]), weights = prior, start = start
  )
  roles <- names(fit$sdr$par.fixed)
  is_reported <- roles %in% c("beta", "betazi", if (!is.null(case$dispersion)) "betad")
  # For the gamma family, glmmTMB models the log of the shape, which is minus that of the dispersion.
  signs <- ifelse(roles == "betad" & case$family == "gamma", -1, 1)
  statistics <- if (is.null(case$dispersion)) switch(
    sub("truncated_", "", case$family), negbin = list(theta = sigma(fit)), beta = list(precision = sigma(fit)),
    gamma = list(dispersion = sigma(fit)^2), tweedie = list(dispersion = sigma(fit), power = unname(family_params(fit)))
  )
  list(
    call = case, estimates = unname((signs * fit$sdr$par.fixed)[is_reported]),
    errors = unname(sqrt(diag(fit$sdr$cov.fixed))[is_reported]), loglik = c(logLik(fit)), aic = AIC(fit),
    statistics = as.list(statistics)
  )
}

inflated <- pscl::zeroinfl(art ~ fem + ment | ment, tables$biochemists, reltol = 1e-14)
hurdle <- pscl::hurdle(art ~ fem + ment | ment, tables$biochemists, dist = "negbin", reltol = 1e-14)
describe_rows <- function(fit, null_fit) list(
  means = head(unname(fitted(fit)), 20), pearson = head(unname(residuals(fit, "pearson")), 20),
  probabilities = unname(predict(fit, type = "prob")[1, 1:5]), null_loglik = c(logLik(null_fit))
)

# Deaths of aphids by dose of an insecticide: three columns of `deguelin`, from the R package drc (GPL).
aphids <- read.csv("data/two_part_deguelin.csv")
compute_loss <- function(p) -sum(dbinom(aphids$r, aphids$n, p[3] + (1 - p[3]) * pnorm(p[1] + p[2] * aphids$log10dose), log = TRUE))
bioassay <- optim(c(-6, 5, 0.3), compute_loss, control = list(reltol = 1e-15, maxit = 1e4))
errors <- sqrt(diag(solve(optimHess(bioassay$par, compute_loss, control = list(ndeps = rep(1e-5, 3))))))

write_json(list(
  models = lapply(models, fit_model),
  inflated = c(describe_rows(inflated, pscl::zeroinfl(art ~ 1, tables$biochemists, reltol = 1e-14)), list(
    robust = unname(sqrt(diag(sandwich::sandwich(inflated)))),
    clustered = unname(sqrt(diag(sandwich::vcovCL(inflated, tables$biochemists$cluster, type = "HC0"))))
  )),
  hurdle = describe_rows(hurdle, pscl::hurdle(art ~ 1, tables$biochemists, dist = "negbin", reltol = 1e-14)),
  bioassay = list(estimates = bioassay$par, errors = errors, loglik = -bioassay$value)
), "two_part.json", digits = 9, auto_unbox = TRUE)
