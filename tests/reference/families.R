# R's fits of the models that the tests share. Run in this directory: Rscript families.R
# Each model's description goes into families.json, and tests/r_reference.py fits the same one from it.
suppressMessages({
  library(MASS); library(brglm2); library(jsonlite); library(nnet); library(numDeriv)
  library(ordinal); library(psyphy); library(statmod)
})

# Treatment coding under patsy's names, for ordered factors too.
contr.patsy <- function(n, ...) {
  coding <- contr.treatment(n, ...)
  colnames(coding) <- paste0("[T.", colnames(coding), "]")
  coding
}
options(contrasts = c("contr.patsy", "contr.patsy"))

data(ecc2, package = "psyphy")
tables <- list(
  birthwt = transform(birthwt, race = factor(race, labels = c("white", "black", "other"))),
  cars = cars, ecc2 = ecc2, housing = housing, insurance = Insurance, menarche = menarche,
  nottingham = data.frame(t = seq_along(nottem) - 1, temp = as.numeric(nottem)),
  quine = quine, trees = trees, warpbreaks = warpbreaks, womenlf = carData::Womenlf,
  psychophysics = read.delim("../../../shared/data/psychophysics.txt")
)
names(tables$psychophysics) <- tolower(names(tables$psychophysics))
# Every table gains weights of 1, 2, 3 in turn, and clusters of four neighbouring rows.
tables <- lapply(tables, function(d) cbind(d, w = 1 + (1:nrow(d) - 1) %% 3, block = (1:nrow(d) - 1) %/% 4))

model <- function(data, formula, family = "gaussian", ...) {
  list(data = data, formula = formula, family = family, ...)
}
satisfaction <- "Sat ~ Infl + Type + Cont"
absence <- "Days ~ Eth + Sex + Age + Lrn"
claims <- "Claims ~ District + Group + Age + offset(log(Holders))"
low <- "low ~ age + lwt + race + smoke"
onset <- "cbind(Menarche, Total - Menarche) ~ Age"
letters4 <- "cbind(Correct, Incorrect) ~ log(Contr) + task + log(Size)"
letters4_slopes <- "cbind(Correct, Incorrect) ~ log(Contr) * task + log(Size)"
letters4_crossed <- "cbind(Correct, Incorrect) ~ log(Contr) * task + task * factor(Size)"
trials <- "correct ~ patchsize + factor(eccent)"
models <- list(
  gaussian = model("birthwt", "bwt ~ lwt + race * smoke"),
  gaussian_weights = model("birthwt", "bwt ~ lwt + race * smoke", weights = "w"),
  gaussian_balanced = model("warpbreaks", "breaks ~ wool * tension"),
  gaussian_line = model("cars", "dist ~ speed"),
  gaussian_curve = model("cars", "dist ~ poly(speed, 2)"),
  binomial = model("birthwt", low, "binomial"),
  binomial_crossed = model("birthwt", "low ~ lwt * smoke + race + I(lwt^2)", "binomial"),
  binomial_trials = model("menarche", onset, "binomial"),
  binomial_probit = model("menarche", onset, "binomial", link = "probit"),
  poisson = model("warpbreaks", "breaks ~ wool * tension", "poisson"),
  poisson_offset = model("insurance", claims, "poisson"),
  poisson_weights = model("quine", "Days ~ Eth * Age + Sex", "poisson", weights = "w"),
  poisson_empty_cell = model("quine", "Days ~ Age * Lrn", "poisson"),
  gamma = model("trees", "Volume ~ log(Girth) + Height", "gamma", link = "log"),
  gamma_inverse = model("birthwt", "bwt ~ lwt + race + smoke", "gamma", weights = "w"),
  inverse_gaussian = model("trees", "Volume ~ Girth + Height", "inverse_gaussian", link = "log"),
  quasipoisson = model("quine", "Days ~ Eth * Age + Sex", "quasipoisson"),
  quasipoisson_offset = model("insurance", claims, "quasipoisson", weights = "w"),
  quasibinomial = model("menarche", onset, "quasibinomial"),
  quasibinomial_probit = model("ecc2", letters4, "quasibinomial", link = "probit"),
  tweedie = model("quine", absence, "tweedie", var_power = 1.5),
  tweedie_offset = model("insurance", claims, "tweedie", var_power = 1.2, weights = "w"),
  negbin = model("quine", absence, "negbin"),
  negbin_weights = model("quine", "Days ~ Eth * Age + Sex", "negbin", weights = "w"),
  negbin_offset = model("insurance", "Claims ~ District + Group + offset(log(Holders))", "negbin"),
  negbin_sqrt = model("warpbreaks", "breaks ~ wool + tension", "negbin", link = "sqrt"),
  ordinal = model("housing", satisfaction, "ordinal", freq = "Freq"),
  ordinal_probit = model("housing", satisfaction, "ordinal", link = "probit", freq = "Freq"),
  ordinal_cloglog = model("housing", satisfaction, "ordinal", link = "cloglog", freq = "Freq"),
  ordinal_crossed = model("housing", "Sat ~ Infl * Type + Cont", "ordinal", freq = "Freq"),
  ordinal_numbers = model("birthwt", "ftv ~ age + race + smoke", "ordinal"),
  ordinal_offset = model("birthwt", "ftv ~ age + race + offset(log(lwt))", "ordinal", weights = "w"),
  multinomial = model("housing", satisfaction, "multinomial", freq = "Freq"),
  multinomial_crossed = model("womenlf", "partic ~ hincome * children", "multinomial"),
  multinomial_weights = model("womenlf", "partic ~ hincome + children", "multinomial", weights = "w"),
  guess = model("ecc2", letters4, "binomial", guess = 0.25),
  guess_probit = model("ecc2", letters4, "binomial", link = "probit", guess = 0.25, lapse = 0.02),
  guess_cloglog = model("ecc2", letters4_crossed, "binomial", link = "cloglog", guess = 0.25, lapse = 0.01),
  guess_trials = model("psychophysics", trials, "binomial", guess = 0.25),
  lapse = model("ecc2", letters4_slopes, "binomial", link = "cloglog", guess = 0.25, lapse = "estimate"),
  lapse_crossed = model("ecc2", letters4_crossed, "binomial", link = "cloglog", guess = 0.25, lapse = "estimate"),
  firth = model("birthwt", low, "binomial", method = "firth"),
  firth_probit = model("menarche", onset, "binomial", link = "probit", method = "firth"),
  firth_cloglog = model("birthwt", low, "binomial", link = "cloglog", method = "firth", weights = "w"),
  firth_separated = model("birthwt", "low ~ age + factor(ptl)", "binomial", method = "firth"),
  firth_poisson = model("insurance", claims, "poisson", method = "firth"),
  firth_sqrt = model("warpbreaks", "breaks ~ wool + tension", "poisson", link = "sqrt", method = "firth")
)

`%||%` <- function(a, b) if (is.null(a)) b else a
is_categorical <- function(spec) spec$family %in% c("ordinal", "multinomial")
has_dispersion <- function(spec) {
  spec$family %in% c("gaussian", "gamma", "inverse_gaussian", "quasipoisson", "quasibinomial", "tweedie")
}

# The rows that R fits: frequencies are written out, and a categorical response is a factor.
rows_of <- function(spec) {
  d <- tables[[spec$data]]
  if (!is.null(spec$freq)) d <- d[rep(1:nrow(d), d[[spec$freq]]), ]
  response <- all.vars(as.formula(spec$formula))[1]
  if (is_categorical(spec)) d[[response]] <- factor(d[[response]], ordered = spec$family == "ordinal")
  d
}

family_of <- function(spec) {
  if (spec$family == "tweedie") return(tweedie(var.power = spec$var_power, link.power = 0))
  if (!is.null(spec$guess)) {
    bounded <- switch(spec$link %||% "logit", logit = logit.2asym, probit = probit.2asym, cloglog = cloglog.2asym)
    return(binomial(bounded(spec$guess, spec$lapse %||% 0)))
  }
  name <- switch(spec$family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", spec$family)
  do.call(name, as.list(spec$link))
}

# glm stops on the deviance, which settles long before the coefficients do: restart it until they have.
converged <- function(fitter, args) {
  for (i in 1:100) {
    fit <- suppressWarnings(do.call(fitter, args))
    start <- replace(coef(fit), is.na(coef(fit)), 0)
    if (!is.null(args$start) && max(abs(start - args$start)) < 1e-11 * max(abs(start))) return(fit)
    args$start <- start
    args$init.theta <- fit$theta
  }
  stop("no convergence")
}

# glm's own start fails below a guessing floor, so a general optimiser finds one.
forced_choice_start <- function(formula, family, d) {
  plain <- glm(formula, binomial, d)
  x <- model.matrix(plain)
  loss <- function(b) sum(family$dev.resids(plain$y, family$linkinv(drop(x %*% b)), plain$prior.weights))
  optim(coef(plain) / 2, loss, method = "BFGS", control = list(fnscale = sum(plain$prior.weights), maxit = 500))$par
}

# The lapse rate is where its score is zero. Errors come from the joint expected information.
fit_lapse <- function(spec, d) {
  at <- function(lapse) fit_model(modifyList(spec, list(lapse = lapse)), d)
  by_lapse <- function(fit, lapse) -(fitted(fit) - spec$guess) / (1 - spec$guess - lapse)
  precision <- function(fit) fit$prior.weights / (fitted(fit) * (1 - fitted(fit)))
  score <- function(lapse) {
    fit <- at(lapse)
    sum(precision(fit) * (fit$y - fitted(fit)) * by_lapse(fit, lapse))
  }
  lapse <- uniroot(score, c(1e-4, 0.005), tol = 1e-13)$root
  fit <- at(lapse)
  slopes <- cbind(model.matrix(fit) * fit$family$mu.eta(fit$linear.predictors), by_lapse(fit, lapse))
  fit$lapse <- lapse
  fit$joint <- solve(crossprod(slopes * sqrt(precision(fit))))
  fit
}

fit_model <- function(spec, d = rows_of(spec)) {
  if (identical(spec$lapse, "estimate")) return(fit_lapse(spec, d))
  args <- list(formula = as.formula(spec$formula), data = d)
  if (!is.null(spec$weights)) args$weights <- as.name(spec$weights)
  control <- list(control = glm.control(epsilon = 1e-14, maxit = 100))
  if (spec$family == "ordinal") {
    return(do.call("clm", c(args, link = spec$link %||% "logit", gradTol = 1e-10, relTol = 1e-12)))
  }
  if (spec$family == "multinomial") {
    return(do.call("multinom", c(args, reltol = 1e-16, maxit = 5000, Hess = TRUE, trace = FALSE)))
  }
  if (spec$family == "negbin") return(converged("glm.nb", c(args, control, link = as.name(spec$link %||% "log"))))
  args$family <- family_of(spec)
  if (!is.null(spec$method)) {
    # Under separation the default start lies too far out to recover from.
    if (args$family$family == "binomial") args$start <- rep(0, ncol(model.matrix(args$formula, d)))
    fit <- do.call("glm", c(args, method = "brglmFit", type = "AS_mean", epsilon = 1e-12, maxit = 1000))
    stopifnot(fit$converged)
    return(fit)
  }
  if (!is.null(spec$guess)) args$start <- forced_choice_start(args$formula, args$family, d)
  converged("glm", c(args, control))
}

# A fit as plain functions of its parameters `b`, in glmkit's order: slopes then cuts, or outcome by outcome.
unpack <- function(spec, fit = fit_model(spec)) {
  d <- rows_of(spec)
  right <- delete.response(terms(fit))
  encode <- function(new) {
    frame <- model.frame(right, new, xlev = fit$xlevels)
    list(x = model.matrix(right, frame), offset = model.offset(frame) %||% 0)
  }
  if (spec$family == "ordinal") {
    b <- c(fit$beta, fit$alpha)
    cov <- vcov(fit)[names(b), names(b)]
    outcomes <- fit$y.levels
    mean_at <- function(b, rows) {
      slopes <- seq_along(fit$beta)
      eta <- drop(rows$x[, -1, drop = FALSE] %*% b[slopes]) + rows$offset
      below <- sapply(b[-slopes], function(cut) make.link(fit$link)$linkinv(cut - eta))
      t(apply(cbind(0, matrix(below, length(eta)), 1), 1, diff))
    }
  } else if (spec$family == "multinomial") {
    b <- setNames(c(t(coef(fit))), rep(fit$vcoefnames, nrow(coef(fit))))
    cov <- vcov(fit)
    outcomes <- fit$lev
    mean_at <- function(b, rows) proportions(exp(cbind(0, rows$x %*% matrix(b, ncol(rows$x)))), 1)
  } else {
    b <- c(coef(fit), lapse = fit$lapse)
    cov <- fit$joint %||% vcov(fit)
    outcomes <- NULL
    mean_at <- function(b, rows) {
      family <- if (is.null(fit$lapse)) fit$family else family_of(modifyList(spec, list(lapse = b[[length(b)]])))
      cbind(family$linkinv(drop(rows$x %*% b[1:ncol(rows$x)]) + rows$offset))
    }
  }
  list(fit = fit, data = d, b = b, cov = cov, outcomes = outcomes, encode = encode, mean_at = mean_at,
       df = if (has_dispersion(spec)) fit$df.residual else Inf)
}

# Steps are in standard errors, so that the derivative is accurate in any units.
derivative <- function(f, m) {
  unit <- sqrt(diag(m$cov))
  sweep(jacobian(function(z) f(m$b + z * unit), 0 * m$b, method.args = list(eps = 0.02)), 2, unit, "/")
}

delta_method <- function(f, m, cov = m$cov) {
  slope <- derivative(f, m)
  data.frame(estimate = c(f(m$b)), std_error = sqrt(rowSums((slope %*% cov) * slope)))
}

wald_table <- function(m, cov = m$cov) {
  se <- sqrt(diag(cov))
  table <- data.frame(
    term = sub("(Intercept)", "Intercept", names(m$b), fixed = TRUE), estimate = m$b, std_error = se,
    p_value = 2 * pt(-abs(m$b / se), m$df), conf_low = m$b - qt(0.975, m$df) * se,
    conf_high = m$b + qt(0.975, m$df) * se, row.names = NULL
  )
  if (inherits(m$fit, "multinom")) table$outcome <- rep(m$outcomes[-1], each = length(m$fit$vcoefnames))
  table[table$term != "lapse", ]
}

some_rows <- function(spec, n = 5) round(seq(1, nrow(tables[[spec$data]]), length.out = n))

predictions <- function(spec, m) {
  at <- some_rows(spec)
  new <- tables[[spec$data]][at, ]
  rows <- m$encode(new)
  table <- delta_method(function(b) m$mean_at(b, rows), m)
  own <- switch(spec$family,
    ordinal = predict(m$fit, new[names(new) != all.vars(terms(m$fit))[1]])$fit,
    multinomial = predict(m$fit, new, type = "probs"),
    predict(m$fit, new, type = "response")
  )
  stopifnot(max(abs(table$estimate / c(own) - 1)) < 1e-9)
  if (is_categorical(spec)) return(cbind(row = at - 1, outcome = rep(m$outcomes, each = length(at)), table))
  if (is.null(m$fit$lapse)) {
    link <- predict(m$fit, new, se.fit = TRUE)
    ends <- lapply(qt(c(0.025, 0.975), m$df), function(q) m$fit$family$linkinv(link$fit + q * link$se.fit))
    table <- cbind(table, conf_low = do.call(pmin, ends), conf_high = do.call(pmax, ends))
  }
  cbind(row = at - 1, table)
}

statistics <- function(spec, m) {
  fit <- m$fit
  loglik <- as.numeric(logLik(fit))
  if (is_categorical(spec)) {
    null <- fit_model(modifyList(spec, list(formula = paste(all.vars(terms(fit))[1], "~ 1"))))
    figures <- list(deviance = -2 * loglik, loglik = loglik, aic = AIC(fit))
    if (!grepl("offset", spec$formula)) figures$null_deviance <- -2 * as.numeric(logLik(null))
    if (is.null(spec$weights)) figures$nobs <- nrow(m$data)
    if (is.null(spec$weights)) figures$bic <- -2 * loglik + log(nrow(m$data)) * length(m$b)
    return(figures)
  }
  figures <- list(nobs = nobs(fit), deviance = deviance(fit))
  if (has_dispersion(spec)) figures$dispersion <- summary(fit)$dispersion
  if (spec$family != "tweedie") figures$aic <- AIC(fit)
  if (is.finite(AIC(fit))) figures$loglik <- loglik
  if (is.null(spec$guess) && is.null(spec$method)) figures$null_deviance <- fit$null.deviance
  if (is.null(fit$lapse)) figures$df_resid <- fit$df.residual
  if (!is.null(fit$theta)) figures[c("theta", "theta_std_error")] <- list(fit$theta, fit$SE.theta)
  if (!is.null(fit$lapse)) {
    figures[c("aic", "lapse", "lapse_std_error")] <- list(AIC(fit) + 2, fit$lapse, sqrt(m$cov[length(m$b)^2]))
  }
  figures
}

# One line an entry, and a table as its columns.
write_reference <- function(entries, path) {
  as_json <- function(x) toJSON(x, dataframe = "columns", auto_unbox = TRUE, digits = I(12), na = "null")
  tidy <- function(x) if (is.data.frame(x)) lapply(x, I) else if (is.list(x)) lapply(x, tidy) else x
  lines <- sprintf('"%s":%s', names(entries), sapply(entries, function(x) as_json(tidy(x))))
  writeLines(c("{", paste(lines, collapse = ",\n"), "}"), path)
}

if (sys.nframe() == 0) {
  entries <- list()
  for (name in names(models)) {
    spec <- models[[name]]
    entries[[paste0("model/", name)]] <- spec
    if (!grepl("^(quasi|tweedie|negbin|ordinal|multinomial|guess|lapse|firth)", name)) next
    m <- unpack(spec)
    entries[[paste0("coefs/", name)]] <- wald_table(m)
    entries[[paste0("stats/", name)]] <- statistics(spec, m)
    entries[[paste0("predict/", name)]] <- predictions(spec, m)
  }
  write_reference(entries, "families.json")
}
