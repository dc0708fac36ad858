# Mixed models fitted by lmerTest, glmmTMB, lme4 (quadrature) and ordinal.
# Run in this directory: Rscript mixed.R
# It also writes the tables, which come from the R packages lme4, carData, ordinal, nlme and MASS (all GPL).
suppressMessages({ library(lmerTest); library(glmmTMB); library(jsonlite) })

load_table <- function(name, package, columns = TRUE) {
  data(list = name, package = package, envir = environment())
  as.data.frame(get(name))[columns]
}
tables <- list(
  sleepstudy = load_table("sleepstudy", "lme4"), Penicillin = load_table("Penicillin", "lme4"),
  Pastes = load_table("Pastes", "lme4"), Dyestuff2 = load_table("Dyestuff2", "lme4"),
  cbpp = load_table("cbpp", "lme4"), OBrienKaiserLong = load_table("OBrienKaiserLong", "carData"),
  VerbAgg = load_table("VerbAgg", "lme4", c("r2", "Anger", "Gender", "btype", "situ", "id", "item")),
  grouseticks = load_table("grouseticks", "lme4", c("TICKS", "YEAR", "HEIGHT", "BROOD", "LOCATION", "INDEX")),
  wine = load_table("wine", "ordinal"), Machines = load_table("Machines", "nlme"), Oats = load_table("Oats", "nlme"),
  epil = load_table("epil", "MASS", c("y", "trt", "lbase", "period", "subject")),
  bacteria = load_table("bacteria", "MASS", c("y", "trt", "week", "ID"))
)
for (name in names(tables)) {
  path <- file.path("data", paste0("mixed_", name, ".csv.gz"))
  write.csv(tables[[name]], gzfile(path), row.names = FALSE)
  tables[[name]] <- transform(read.csv(path, stringsAsFactors = TRUE), w = 1 + seq_len(nrow(tables[[name]])) %% 3)
}

model <- function(data, formula, family = "gaussian", ...) c(list(data = data, formula = formula, family = family), list(...))
cattle <- "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
models <- list(
  sleep = model("sleepstudy", "Reaction ~ Days + (Days | Subject)"),
  sleep_ml = model("sleepstudy", "Reaction ~ Days + (Days | Subject)", method = "ml"),
  sleep_uncorrelated = model("sleepstudy", "Reaction ~ Days + (Days || Subject)"),
  sleep_weights = model("sleepstudy", "Reaction ~ Days + offset(Days^2) + (1 | Subject)", weights = "w"),
  penicillin = model("Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
  pastes = model("Pastes", "strength ~ 1 + (1 | batch / cask)"),
  dyestuff_boundary = model("Dyestuff2", "Yield ~ 1 + (1 | Batch)"),
  obrien = model("OBrienKaiserLong", "score ~ treatment * phase + gender + (1 | id) + (1 | id:phase) + (1 | id:hour)"),
  machines = model("Machines", "score ~ Machine + (0 + Machine | Worker)"),
  oats = model("Oats", "yield ~ nitro + (1 | Block / Variety) + (0 + nitro | Block)"),
  cbpp = model("cbpp", cattle, "binomial"),
  cbpp_probit = model("cbpp", cattle, "binomial", link = "probit"),
  cbpp_cloglog = model("cbpp", cattle, "binomial", link = "cloglog"),
  cbpp_quadrature = model("cbpp", cattle, "binomial", quadrature_points = 25),
  cbpp_offset = model("cbpp", "incidence ~ period + offset(log(size)) + (1 | herd)", "poisson"),
  bacteria = model("bacteria", "y ~ trt + week + (1 | ID)", "binomial"),
  bacteria_quadrature = model("bacteria", "y ~ trt + week + (1 | ID)", "binomial", quadrature_points = 5),
  verbagg = model("VerbAgg", "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)", "binomial"),
  grouseticks = model("grouseticks", "TICKS ~ factor(YEAR) + I(HEIGHT / 100) + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)", "poisson"),
  epil_slopes = model("epil", "y ~ trt + lbase + period + (period | subject)", "poisson"),
  epil_negbin = model("epil", "y ~ trt + lbase + period + (1 | subject)", "negbin"),
  epil_weights = model("epil", "y ~ lbase + (1 | subject)", "poisson", weights = "w"),
  sleep_gamma = model("sleepstudy", "Reaction ~ Days + (Days | Subject)", "gamma", link = "log"),
  sleep_log_link = model("sleepstudy", "Reaction ~ Days + (1 | Subject)", "gaussian", link = "log"),
  wine = model("wine", "rating ~ temp + contact + (1 | judge)", "ordinal"),
  wine_probit = model("wine", "rating ~ temp + contact + (1 | judge)", "ordinal", link = "probit"),
  wine_quadrature = model("wine", "rating ~ temp + contact + (1 | judge)", "ordinal", quadrature_points = 15)
)

get_deviations <- function(components) sort(unname(unlist(lapply(components, function(matrix) sqrt(diag(matrix))))))
fit_model <- function(spec) {
  d <- tables[[spec$data]]
  d$prior <- if (is.null(spec$weights)) 1 else d$w
  formula <- as.formula(spec$formula)
  for (name in intersect(c("id", "hour", "judge"), names(d))) d[[name]] <- factor(d[[name]])
  points <- if (is.null(spec$quadrature_points)) 1 else spec$quadrature_points
  if (spec$family == "ordinal") {
    d$rating <- ordered(d$rating)
    fit <- ordinal::clmm(formula, d, link = if (is.null(spec$link)) "logit" else spec$link, nAGQ = points)
    table <- coef(summary(fit))[c(5:6, 1:4), ]
    return(list(estimate = table[, 1], std_error = table[, 2], loglik = fit$logLik, sd = get_deviations(ordinal::VarCorr(fit))))
  }
  if (spec$family == "gaussian" && is.null(spec$link)) {
    control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
    fit <- suppressMessages(lmer(formula, d, weights = prior, REML = is.null(spec$method), control = control))
    table <- coef(summary(fit))
    return(list(estimate = table[, 1], std_error = table[, 2], df = table[, 3], loglik = logLik(fit), aic = AIC(fit),
                sd = get_deviations(VarCorr(fit)), sigma = sigma(fit), fitted = head(fitted(fit), 5)))
  }
  arguments <- if (is.null(spec$link)) list() else list(link = spec$link)
  family <- do.call(switch(spec$family, negbin = nbinom2, gamma = Gamma, get(spec$family)), arguments)
  if (points > 1) {
    fit <- glmer(formula, d, family, nAGQ = points, control = glmerControl(tolPwrss = 1e-12))
    table <- coef(summary(fit))
    # For binomial counts, glmer's log-likelihood with quadrature omits a constant.
    loglik <- if (!grepl("cbind", spec$formula)) list(loglik = logLik(fit))
    return(c(list(estimate = table[, 1], std_error = table[, 2], sd = get_deviations(VarCorr(fit))), loglik))
  }
  fit <- glmmTMB(formula, d, family, weights = prior)
  table <- coef(summary(fit))$cond
  predicted <- predict(fit, se.fit = TRUE)
  list(estimate = table[, 1], std_error = table[, 2], loglik = logLik(fit), aic = AIC(fit), sd = get_deviations(VarCorr(fit)$cond),
       link = head(predicted$fit, 5), link_std_error = head(predicted$se.fit, 5))
}
records <- lapply(models, function(spec) list(model = spec, expected = lapply(fit_model(spec), as.numeric)))
writeLines(toJSON(records, auto_unbox = TRUE, digits = 10), "mixed.json")

# Profile limits: the variance components in glmkit's order, then the coefficients.
sleep <- lme4::lmer(Reaction ~ Days + (Days | Subject), tables$sleepstudy, REML = FALSE)
herds <- glmmTMB(as.formula(cattle), tables$cbpp, binomial)
limits <- list(
  sleep_ml = unname(confint(sleep, quiet = TRUE)[c(1, 3, 2, 4:6), ]),
  cbpp = unname(with(list(table = confint(herds, method = "uniroot")[, 1:2]), rbind(exp(table[5, ]), table[1:4, ]))),
  dyestuff_ml = unname(confint(lme4::lmer(Yield ~ 1 + (1 | Batch), tables$Dyestuff2, REML = FALSE), quiet = TRUE))
)
writeLines(toJSON(limits, digits = 6), "mixed_profiles.json")
