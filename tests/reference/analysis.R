# R's tests, intervals, means and diagnostics for the models of families.R.
# Run in this directory: Rscript analysis.R
source("families.R")
suppressMessages({ library(boot); library(car); library(emmeans); library(sandwich) })

entries <- list()
record <- function(value, ...) entries[[paste(..., sep = "/")]] <<- value
fitted_models <- new.env()
get_model <- function(name) {
  if (is.null(fitted_models[[name]])) fitted_models[[name]] <- unpack(models[[name]])
  fitted_models[[name]]
}
with_sum_coding <- function(value) {
  before <- options(contrasts = c("contr.sum", "contr.sum"))
  on.exit(options(before))
  value
}
test_table <- function(term, df, statistic, p_value) {
  table <- data.frame(term, df, statistic, p_value)
  table[!term %in% c("NULL", "Residuals", "(Intercept)"), ]
}

# Robust errors ---------------------------------------------------------------------------------------

# sandwich has no scores for multinom, so the categorical families differentiate each row's log-likelihood.
categorical_sandwich <- function(spec, m, cluster) {
  rows <- m$encode(m$data)
  observed <- cbind(1:nrow(m$data), as.integer(m$data[[all.vars(terms(m$fit))[1]]]))
  weight <- if (is.null(spec$weights)) 1 else m$data[[spec$weights]]
  scores <- derivative(function(b) weight * log(m$mean_at(b, rows)[observed]), m)
  if (!is.null(cluster)) {
    scores <- rowsum(scores, cluster)
    scores <- scores * sqrt(nrow(scores) / (nrow(scores) - 1))
  } else {
    scores <- scores / sqrt(weight)  # a weight counts independent cases
  }
  m$cov %*% crossprod(scores) %*% m$cov
}

# "cluster" is HC0, whose tests have one degree of freedom fewer than there are clusters.
get_test_df <- function(m, kind) if (kind == "cluster") length(unique(m$data$block)) - 1 else m$df

covariance <- function(name, kind, m = get_model(name)) {
  if (kind == "model") return(m$cov)
  cluster <- if (kind == "cluster") m$data$block
  if (is_categorical(models[[name]])) return(categorical_sandwich(models[[name]], m, cluster))
  if (kind == "cluster") vcovCL(m$fit, cluster = cluster) else vcovHC(m$fit, type = kind)
}

for (name in c("gaussian", "gaussian_weights", "binomial", "binomial_probit", "poisson_offset", "poisson_weights",
               "gamma", "gamma_inverse", "quasipoisson", "tweedie", "negbin", "negbin_offset", "guess")) {
  for (kind in c("HC0", "HC1", "HC2", "HC3", "cluster")) {
    m <- get_model(name)
    m$df <- get_test_df(m, kind)
    table <- wald_table(m, covariance(name, kind))
    record(table[if (kind == "cluster") -1 else "std_error"], "robust", name, kind)
  }
}
for (name in c("ordinal", "ordinal_numbers", "ordinal_offset", "multinomial", "multinomial_weights")) {
  for (kind in c("HC0", "cluster")) {
    record(wald_table(get_model(name), covariance(name, kind))["std_error"], "robust", name, kind)
  }
}
for (name in c("gaussian", "binomial", "poisson_offset")) {
  m <- get_model(name)
  rows <- m$encode(m$data[some_rows(models[[name]]), ])
  record(delta_method(function(b) m$mean_at(b, rows), m, covariance(name, "cluster")), "robust_predict", name)
}

# Tests of terms --------------------------------------------------------------------------------------

for (name in c("gaussian", "gaussian_weights", "gaussian_balanced", "binomial_crossed", "poisson", "poisson_offset",
               "poisson_weights", "gamma", "gamma_inverse", "quasipoisson", "quasibinomial_probit", "tweedie",
               "negbin", "negbin_weights", "negbin_offset", "poisson_empty_cell")) {
  spec <- models[[name]]
  fit <- get_model(name)$fit
  estimated <- has_dispersion(spec)
  a <- suppressWarnings(anova(fit, test = if (estimated) "F" else "Chisq"))
  record(test_table(rownames(a), a$Df, if (estimated) a$F else a$Deviance, a[[ncol(a)]]), "anova", name, 1)
  for (type in if (anyNA(coef(fit))) 2 else 2:3) {
    test <- if (estimated) "F" else "LR"
    a <- if (type == 2) Anova(fit, test.statistic = test)
         else with_sum_coding(Anova(fit_model(spec), type = 3, test.statistic = test))
    record(test_table(rownames(a), a$Df, a[[if (estimated) 3 else 1]], a[[ncol(a)]]), "anova", name, type)
  }
}

# car refits these families loosely, or without a start, so the same nested pairs are refitted here.
refitted_anova <- function(spec, type) {
  d <- rows_of(spec)
  layout <- terms(as.formula(spec$formula))
  x <- with_sum_coding(model.matrix(delete.response(layout), d))
  uses <- attr(layout, "factors") > 0
  loglik <- function(kept) {
    d$x <- x[, attr(x, "assign") %in% kept, drop = FALSE]
    formula <- paste(deparse(layout[[2]]), "~", if (length(kept)) "x" else "1")
    as.numeric(logLik(fit_model(modifyList(spec, list(formula = formula)), d)))
  }
  statistic <- sapply(1:ncol(uses), function(j) {
    contains <- apply(uses, 2, function(other) all(other[uses[, j]]))
    others <- switch(type, seq_len(j - 1), which(!contains), (1:ncol(uses))[-j])
    2 * (loglik(c(others, j)) - loglik(others))
  })
  df <- tabulate(attr(x, "assign"))
  if (spec$family == "multinomial") df <- df * (nlevels(d[[deparse(layout[[2]])]]) - 1)
  test_table(colnames(uses), df, statistic, pchisq(statistic, df, lower.tail = FALSE))
}
for (name in c("ordinal_crossed", "ordinal_numbers", "multinomial", "multinomial_crossed", "multinomial_weights")) {
  for (type in 1:3) record(refitted_anova(models[[name]], type), "anova", name, type)
}
stopifnot(all.equal(entries[["anova/multinomial_crossed/2"]]$statistic,
                    Anova(get_model("multinomial_crossed")$fit)[[1]], tolerance = 1e-5))
# Without log(Contr) or log(Size) the curve has no useful maximum, so only the task is tested.
without_task <- fit_model(modifyList(models$guess, list(formula = sub(" + task", "", letters4, fixed = TRUE))))
a <- anova(without_task, get_model("guess")$fit, test = "Chisq")[2, ]
record(test_table("task", a$Df, a$Deviance, a[[5]]), "anova_one_term", "guess")

for (name in c("gaussian", "binomial_crossed", "poisson_weights", "quasipoisson", "negbin_offset")) {
  for (kind in c("HC3", "cluster")) for (type in 2:3) {
    spec <- models[[name]]
    m <- if (type == 3) with_sum_coding(unpack(spec)) else get_model(name)
    cov <- covariance(name, kind, m)
    df <- get_test_df(m, kind)
    a <- suppressMessages(car:::Anova.default(
      m$fit, type = type, vcov. = cov, error.df = df, test.statistic = if (is.finite(df)) "F" else "Chisq"
    ))
    record(test_table(rownames(a), a$Df, a[[2]], a[[3]]), "wald_anova", name, kind, type)
  }
}

hypothesis <- function(name, text, weights, rhs, kind = "model") {
  m <- get_model(name)
  m$df <- get_test_df(m, kind)
  constraints <- matrix(0, length(weights), length(m$b), dimnames = list(NULL, names(m$b)))
  for (i in seq_along(weights)) constraints[i, names(weights[[i]])] <- weights[[i]]
  a <- linearHypothesis(m$fit, constraints, rhs, coef. = m$b, vcov. = covariance(name, kind), error.df = m$df,
                        test = if (is.finite(m$df)) "F" else "Chisq", suppress.vcov.msg = TRUE)[2, ]
  result <- data.frame(df = a$Df, statistic = a[[ncol(a) - 1]], p_value = a[[ncol(a)]])
  record(list(text = text, result = result), "test", name, kind)
}
same_race <- c("race[T.black]" = 1, "race[T.other]" = -1)
for (kind in c("model", "HC1", "cluster")) {
  hypothesis("gaussian_weights", "race[T.black] = race[T.other], lwt = 2", list(same_race, c(lwt = 1)), c(0, 2), kind)
  hypothesis("binomial", "race[T.black] = race[T.other], age = 0", list(same_race, c(age = 1)), c(0, 0), kind)
}
hypothesis("gamma", "log(Girth) = 2", list(c("log(Girth)" = 1)), 2)
hypothesis("quasipoisson", "2 * Sex[T.M] + Eth[T.N] = 0.5", list(c("Sex[T.M]" = 2, "Eth[T.N]" = 1)), 0.5)
hypothesis("negbin", "Age[T.F2] = Age[T.F3]", list(c("Age[T.F2]" = 1, "Age[T.F3]" = -1)), 0)
hypothesis("ordinal", "Infl[T.High] = 2 * Infl[T.Medium]", list(c("Infl[T.High]" = 1, "Infl[T.Medium]" = -2)), 0)
hypothesis("firth", "race[T.black] = race[T.other], smoke = 1", list(same_race, c(smoke = 1)), c(0, 1))
hypothesis("guess", "log(Contr) = log(Size)", list(c("log(Contr)" = 1, "log(Size)" = -1)), 0)

# Intervals -------------------------------------------------------------------------------------------

# confint interpolates along the profile, so the profile is traced in small steps.
for (name in c("binomial", "binomial_probit", "poisson_offset", "poisson_weights", "gamma", "quasipoisson",
               "negbin", "guess", "ordinal", "ordinal_offset")) for (level in c(0.95, 0.8)) {
  fit <- get_model(name)$fit
  trace <- suppressWarnings(
    if (inherits(fit, "clm")) profile(fit, alpha = 0.01, nsteps = 25, max.steps = 200)
    else profile(fit, alpha = 0.01, del = 0.1, maxsteps = 60)
  )
  limits <- confint(trace, level = level)
  table <- data.frame(term = sub("(Intercept)", "Intercept", rownames(limits), fixed = TRUE),
                      conf_low = limits[, 1], conf_high = limits[, 2])
  record(table, "profile", name, level)
}

for (name in c("gaussian", "gaussian_curve")) for (level in c(0.95, 0.8)) {
  spec <- models[[name]]
  at <- some_rows(spec)
  band <- predict(lm(spec$formula, rows_of(spec)), rows_of(spec)[at, ], interval = "prediction", level = level)
  record(data.frame(row = at - 1, estimate = band[, 1], conf_low = band[, 2], conf_high = band[, 3]),
         "prediction", name, level)
}

# Marginal means --------------------------------------------------------------------------------------

# emmeans uses z for the quasi families, where summary.glm uses t: pass the degrees of freedom.
marginal <- function(name, call, kind) {
  m <- get_model(name)
  args <- list(m$fit, call$term, by = call$by, at = call$at %||% list(), data = m$data, nesting = NULL)
  if (!inherits(m$fit, "clm")) args$df <- get_test_df(m, kind)
  if (kind != "model") args$vcov. <- covariance(name, kind)
  if (grepl("offset", models[[name]]$formula)) args$offset <- 0
  suppressMessages(do.call(emmeans, args))
}
emmeans_table <- function(s, keys) {
  s <- as.data.frame(s)
  pick <- function(...) s[[intersect(c(...), names(s))[1]]]
  table <- cbind(lapply(s[keys], as.character), data.frame(
    estimate = s[[which(names(s) == "SE") - 1]], std_error = s$SE,
    conf_low = pick("lower.CL", "asymp.LCL"), conf_high = pick("upper.CL", "asymp.UCL")
  ))
  table$p_value <- s$p.value
  table
}
label <- function(call) gsub("[^[:alnum:].]+", "-", paste(unlist(call), collapse = " "))

means_case <- function(name, term, ..., kind = "model") {
  call <- list(term = term, ...)
  grid <- marginal(name, call, kind)
  # emmeans knows links by name, and would leave statmod's and psyphy's untransformed.
  if (name %in% c("tweedie", "guess")) {
    family <- get_model(name)$fit$family
    grid <- update(grid, tran = c(family[c("linkfun", "linkinv", "mu.eta")], name = family$link))
  }
  s <- summary(grid, type = call$scale %||% "response", level = call$level %||% 0.95)
  table <- emmeans_table(s, c(term, call$by))
  table[c("conf_low", "conf_high")] <- with(table, list(pmin(conf_low, conf_high), pmax(conf_low, conf_high)))
  record(list(call = call, result = table), "means", name, kind, label(call))
}
means_case("gaussian", "race")
means_case("gaussian", "race", by = "smoke")
means_case("gaussian", "smoke", at = list(lwt = 150), level = 0.9)
means_case("gaussian", "race", kind = "HC3")
means_case("gaussian_weights", "race")
means_case("gaussian_balanced", "tension", by = "wool")
means_case("binomial", "race")
means_case("binomial", "race", scale = "link")
means_case("binomial", "race", at = list(smoke = 1, age = 30), kind = "cluster")
means_case("binomial_crossed", "smoke")
means_case("poisson", "tension")
means_case("poisson_offset", "Age")
means_case("poisson_weights", "Age", by = "Eth")
means_case("poisson_empty_cell", "Age")
means_case("poisson_empty_cell", "Age", by = "Lrn")
means_case("gamma_inverse", "race")
means_case("quasipoisson", "Eth")
means_case("tweedie", "Age")
means_case("negbin", "Age")
means_case("negbin_offset", "Group", kind = "HC0")
means_case("firth", "race")
means_case("guess", "task", at = list(Contr = 0.05))

contrasts_case <- function(name, term, ..., kind = "model") {
  call <- list(term = term, ...)
  grid <- marginal(name, call, kind)
  adjust <- call$adjust %||% if (is.null(call$ref)) "tukey" else "dunnettx"
  control <- match(call$ref, levels(grid)[[term]])
  differences <- if (is.null(call$ref)) pairs(grid) else contrast(grid, "trt.vs.ctrl", ref = control)
  s <- summary(differences, infer = TRUE, adjust = adjust, level = call$level %||% 0.95,
               type = if (isTRUE(call$exp)) "response" else "link")
  table <- emmeans_table(s, c("contrast", call$by))
  # emmeans brackets awkward levels, and puts the variable's name before numeric ones.
  table$contrast <- gsub(paste0("[()]|", term), "", table$contrast)
  if (isTRUE(call$exp)) table$std_error <- table$std_error / table$estimate
  record(list(call = call, result = table), "contrasts", name, kind, label(call))
}
for (adjust in c("tukey", "sidak", "bonferroni", "holm", "none")) {
  contrasts_case("gaussian", "race", adjust = adjust)
  contrasts_case("poisson_weights", "Age", by = "Eth", adjust = adjust)
}
contrasts_case("gaussian", "smoke", by = "race")
contrasts_case("gaussian", "race", kind = "HC3")
contrasts_case("gaussian_weights", "race", ref = "black")
contrasts_case("gaussian_balanced", "tension", by = "wool", level = 0.9)
contrasts_case("binomial", "race", exp = TRUE, kind = "cluster")
contrasts_case("binomial_crossed", "smoke", at = list(lwt = 160))
contrasts_case("poisson_offset", "Age", exp = TRUE)
contrasts_case("poisson_offset", "District", ref = "1", adjust = "bonferroni")
contrasts_case("poisson_empty_cell", "Lrn", by = "Age")
contrasts_case("poisson_empty_cell", "Age")
contrasts_case("poisson_empty_cell", "Age", adjust = "holm")
contrasts_case("quasipoisson", "Age")
contrasts_case("negbin", "Age", ref = "F0", exp = TRUE)
contrasts_case("ordinal", "Type")
contrasts_case("ordinal_numbers", "race")
contrasts_case("firth", "race")
contrasts_case("guess", "task")

# Probabilities from the averaged linear predictors. emmeans' mode = "prob" averages the probabilities
# instead, so it checks only the cases with nothing left to average over.
outcome_means <- function(name, term, ..., complete = FALSE) {
  m <- get_model(name)
  call <- list(term = term, ...)
  grid <- ref_grid(m$fit, at = call$at %||% list(), data = m$data, mode = "prob")
  cells <- unique(grid@grid[all.vars(delete.response(terms(m$fit)))])
  x <- m$encode(cells)$x
  rows <- list(x = rowsum(x, cells[[term]]) / c(table(cells[[term]])), offset = 0)
  table <- delta_method(function(b) m$mean_at(b, rows), m)
  if (complete) {
    own <- summary(emmeans(grid, c(term, all.vars(terms(m$fit))[1])))
    stopifnot(all.equal(c(own$prob, own$SE), unlist(table, use.names = FALSE), tolerance = 1e-6))
  }
  keys <- setNames(expand.grid(rownames(rows$x), m$outcomes, stringsAsFactors = FALSE), c(term, "outcome"))
  record(list(call = call, result = cbind(keys, table)), "means", name, "model", label(call))
}
outcome_means("ordinal", "Infl", at = list(Type = "Tower", Cont = "High"), complete = TRUE)
outcome_means("ordinal", "Infl")
outcome_means("ordinal_numbers", "race")
outcome_means("multinomial", "Type")
outcome_means("multinomial_crossed", "children", complete = TRUE)

# Derived quantities ----------------------------------------------------------------------------------

# Average effects by finite differences in the predictor, with errors by the delta method.
slope_case <- function(name, term, kind = "model") {
  m <- get_model(name)
  value <- m$data[[term]]
  with_value <- function(v) m$encode(replace(m$data, term, list(v)))
  if (is.factor(value)) {
    ends <- lapply(levels(value), function(level) with_value(replace(value, TRUE, level)))
    step <- 1
  } else {
    step <- 2e-5 * min(abs(value), sd(value))
    ends <- list(with_value(value - step / 2), with_value(value + step / 2))
  }
  # Each trial is an observation.
  trials <- if (is.null(m$data$Correct)) rep(1, length(value)) else m$data$Correct + m$data$Incorrect
  average <- function(change) colSums(trials * change) / sum(trials)
  effect <- function(b) {
    unlist(lapply(ends[-1], function(end) average(m$mean_at(b, end) - m$mean_at(b, ends[[1]])) / step))
  }
  table <- delta_method(effect, m, covariance(name, kind))
  table$outcome <- m$outcomes
  record(table, "slopes", name, kind, term)
}
slope_case("gaussian_curve", "speed")
slope_case("gaussian", "race")
slope_case("binomial", "race")
slope_case("binomial_crossed", "lwt")
slope_case("binomial_crossed", "lwt", "cluster")
slope_case("gamma", "Girth")
slope_case("poisson_offset", "District")
slope_case("negbin", "Age")
slope_case("guess", "Contr")
slope_case("lapse", "Contr")
slope_case("firth", "age")
slope_case("ordinal_numbers", "age")
slope_case("ordinal", "Cont")
slope_case("multinomial_crossed", "hincome")

# `others` holds the other predictors. The limits are where the link's band crosses the target.
threshold_case <- function(name, term, p, range, others = list(), kind = "model") {
  m <- get_model(name)
  cov <- covariance(name, kind)
  row <- function(x) drop(m$encode(as.data.frame(c(setNames(list(x), term), others)))$x)
  solve_for <- function(f) uniroot(f, range, tol = 1e-14)$root
  table <- do.call(rbind, lapply(p, function(target) {
    gap <- function(x, b = m$b) sum(row(x) * b) - m$fit$family$linkfun(target)
    limits <- sapply(qt(c(0.025, 0.975), m$df), function(q) {
      solve_for(function(x) gap(x) + q * sqrt(drop(row(x) %*% cov %*% row(x))))
    })
    cbind(p = target, delta_method(function(b) solve_for(function(x) gap(x, b)), m, cov),
          conf_low = min(limits), conf_high = max(limits))
  }))
  if (length(m$b) == 2 && kind == "model") {
    dose <- dose.p(m$fit, p = p)
    stopifnot(all.equal(c(dose, attr(dose, "SE")), c(table$estimate, table$std_error), check.attributes = FALSE))
  }
  call <- c(list(term = term, p = I(p)), if (length(others)) list(at = others))
  record(list(call = call, result = table), "threshold", name, kind)
}
for (name in c("binomial_trials", "binomial_probit", "quasibinomial", "firth_probit")) {
  threshold_case(name, "Age", c(0.1, 0.5, 0.9), c(5, 20))
}
threshold_case("binomial_trials", "Age", 0.5, c(5, 20), kind = "HC3")
threshold_case("gaussian_line", "speed", c(30, 60), c(0, 40))
threshold_case("gaussian", "lwt", 2900, c(-2000, 2000), list(race = "white", smoke = 1))
threshold_case("gamma", "Girth", 30, c(5, 30), list(Height = 75))
threshold_case("guess", "Contr", c(0.625, 0.9), c(0.001, 2), list(task = "ID", Size = 20.6))
threshold_case("guess_probit", "Contr", 0.615, c(0.001, 2), list(task = "DET", Size = 41.3))

by_formula <- function(b, cov, text) {
  names(b) <- paste0("b", seq_along(b))
  result <- do.call(rbind, lapply(text, function(g) deltaMethod(b, g, vcov. = unname(cov))))
  data.frame(estimate = result$Estimate, std_error = result$SE)
}
for (name in c("binomial_trials", "gaussian_weights", "negbin", "ordinal", "lapse")) {
  record(by_formula(get_model(name)$b, get_model(name)$cov, "-b1 / b2"), "derive", name, "model")
}
record(by_formula(get_model("binomial")$b, covariance("binomial", "cluster"), "-b1 / b2"), "derive", "binomial", "cluster")

# deltaMethod cannot differentiate atan2, but atan has the same derivative.
harmonics_of <- function(fit, cov = vcov(fit)) {
  table <- by_formula(coef(fit), cov, c("sqrt(b2^2 + b3^2)", "atan(-b3 / b2)"))
  phase <- atan2(-coef(fit)[[3]], coef(fit)[[2]])
  data.frame(quantity = c("amplitude", "phase", "peak"),
             estimate = c(table$estimate[1], phase, (-phase * 12 / (2 * pi)) %% 12),
             std_error = c(table$std_error, table$std_error[2] * 12 / (2 * pi)))
}
yearly <- temp ~ cos(2 * pi * t / 12) + sin(2 * pi * t / 12)
weather <- read.table("../../../shared/data/OxfordWeather.txt")
record(harmonics_of(lm(yearly, data.frame(t = 1:nrow(weather) - 1, temp = (weather$V3 + weather$V4) / 2))),
       "harmonics", "oxford")
record(harmonics_of(lm(yearly, tables$nottingham)), "harmonics", "nottingham")
uneven <- fit_model(model("nottingham", deparse(yearly), "gamma", link = "log"), subset(tables$nottingham, t %% 12 < 7 | t < 30))
record(harmonics_of(uneven, vcovHC(uneven, "HC1")), "harmonics", "nottingham_uneven")

# Comparison ------------------------------------------------------------------------------------------

comparison <- function(name, smaller, loo = FALSE) {
  specs <- list(modifyList(models[[name]], list(formula = smaller)), models[[name]])
  fits <- lapply(specs, fit_model)
  spec <- specs[[2]]
  table <- data.frame(n_params = sapply(fits, function(fit) length(coef(fit))))
  loglik <- sapply(fits, logLik)
  table$deviance <- if (is_categorical(spec)) -2 * loglik else sapply(fits, deviance)
  table$aic <- sapply(fits, AIC)
  table$delta_aic <- table$aic - min(table$aic)
  table$bic <- table$aic + (log(nrow(rows_of(spec))) - 2) * sapply(fits, function(fit) attr(logLik(fit), "df"))
  if (!is_categorical(spec) && is.null(spec$weights) && !grepl("cbind", smaller)) {
    table$mse <- sapply(fits, function(fit) mean(residuals(fit, "response")^2))
  }
  table$df <- c(NA, diff(table$n_params))
  if (has_dispersion(spec)) {
    a <- anova(fits[[1]], fits[[2]], test = "F")
    table[c("statistic", "p_value")] <- a[c("F", "Pr(>F)")]
  } else {
    table$statistic <- c(NA, 2 * diff(loglik))
    table$p_value <- pchisq(table$statistic, table$df, lower.tail = FALSE)
  }
  if (loo) {
    held_out <- function(fit, cost) suppressWarnings(cv.glm(rows_of(spec), fit, cost)$delta[1])
    table$cv_mse <- sapply(fits, held_out, function(y, mu) mean((y - mu)^2))
    table$cv_deviance <- sapply(fits, held_out, function(y, mu) mean(fits[[1]]$family$dev.resids(y, mu, 1)))
  }
  record(list(smaller = smaller, result = table), "compare", name)
}
comparison("gaussian", "bwt ~ lwt + race", loo = TRUE)
comparison("gaussian_curve", "dist ~ speed", loo = TRUE)
comparison("gaussian_weights", "bwt ~ race + smoke")
comparison("binomial", "low ~ lwt + smoke", loo = TRUE)
comparison("binomial_trials", "cbind(Menarche, Total - Menarche) ~ 1")
comparison("poisson_offset", "Claims ~ Group + Age + offset(log(Holders))", loo = TRUE)
comparison("gamma", "Volume ~ log(Girth)", loo = TRUE)
comparison("quasipoisson", "Days ~ Eth + Age")
comparison("negbin", "Days ~ Eth + Age")
comparison("ordinal_crossed", satisfaction)
comparison("multinomial_crossed", "partic ~ hincome")
comparison("guess", "cbind(Correct, Incorrect) ~ log(Contr) + log(Size)")

# Diagnostics -----------------------------------------------------------------------------------------

for (name in c("gaussian", "gaussian_weights", "binomial", "binomial_probit", "poisson_offset", "poisson_weights",
               "poisson_empty_cell", "gamma", "gamma_inverse", "inverse_gaussian", "quasipoisson", "quasibinomial",
               "tweedie", "negbin", "guess", "firth")) {
  fit <- get_model(name)$fit
  at <- some_rows(models[[name]], 6)
  record(cbind(row = at - 1, data.frame(
    fitted = fitted(fit), residual = residuals(fit, "deviance"), std_residual = rstandard(fit),
    leverage = hatvalues(fit), cooks_distance = cooks.distance(fit)
  )[at, ]), "augment", name)
  kinds <- c("response", "pearson", "working")
  record(cbind(row = at - 1, as.data.frame(sapply(kinds, residuals, object = fit))[at, ]), "residuals", name)
  if (name %in% c("gaussian", "gaussian_weights", "gamma", "gamma_inverse", "inverse_gaussian")) {
    record(data.frame(row = at - 1, quantile = qresid(fit)[at]), "quantile", name)
  }
}

for (name in c("gaussian", "gaussian_weights", "binomial", "binomial_crossed", "poisson_offset", "gamma", "negbin", "guess")) {
  inflation <- cbind(suppressMessages(vif(get_model(name)$fit)), 1)
  record(data.frame(df = inflation[, 2], gvif = inflation[, 1]), "vif", name)
}

write_reference(entries, "analysis.json")
