# R's own spellings in formulas. From the project's root: Rscript tests/reference/formula_spellings.R
library(splines)
set.seed(2)
rows <- 24
d <- data.frame(
  y = round(runif(rows, 2, 9), 2), x = round(runif(rows, 1, 9), 1), z = round(rnorm(rows), 2),
  k = rep_len(c(10L, 2L, 3L, 1L, 2L), rows), f = rep_len(c("b", "a", "c"), rows), g = rep_len(c("u", "v"), rows),
  event = rep_len(c(0L, 1L, 1L, 0L, 0L), rows), flag = rep_len(c("TRUE", "F", "false", "T", "true"), rows),
  day = format(as.Date("2020-02-20") + sample(400, rows))
)
d$x[1:3] <- c(1, 9, 5)  # on the breaks
d$slashed <- format(as.Date(d$day), "%d/%m/%Y")

terms <- c(
  "stats::poly(x, 2L)", "splines::ns(x, df=3)", "base::log(x)", "(x + z + g)^2L",
  "I(k %in% 2:3)", "I(k %in% 1:2 + 1)", "I(k %in% (1:2 + 1))", "I(k %in% -1:2)", "I(k %in% 1:2^2)", "I(x * k %in% 2:3)",
  "I(!k %in% 3:2)", "I(2 * k %% 3)", "I(x * k %/% 3)", "I(k %% 3 %in% 0:1)", "I(k %in% c(1, 3:10))",
  "ns(x, knots=3:5)", "ns(x, knots=2 * 2:3)", "ns(x, knots=2 * c(2, 3))", "ns(x, knots=seq(3, 7, by=2))",
  "ns(x, knots=seq(from=3, to=7, length.out=3))", "ns(x, knots=seq(3, by=1.5, length=2))",
  "ns(x, knots=seq(to=6, by=2, length.out=2))", "ns(x, knots=seq(0.3, 0.6, 0.1) * 10)",
  "ns(x, df=2, Boundary.knots=range(x) + c(-1, 1))", "I(k %in% seq(3))", "I(k %in% seq_len(2))",
  "I(1:24)", "seq_along(x)", "I(1:length(x))", "factor(rep(1:3, each=8))", "I(rep(c(1, 5, 2), 8))",
  "scale(x)[, 1]", "poly(x, 3)[, 2]", "poly(x, 3)[, 2:3]", "poly(x, 3)[, -2]", "as.vector(scale(x))", "c(scale(x))",
  "ifelse(x > 8, NA, x)", "ifelse(x > 8, NA, g)", "ifelse(x > 8, NA, z > 0)", "pmin(x, Inf)",
  "cut(x, c(-Inf, 3, 7, Inf))", "cut(x, breaks=c(1, 5, 9), include.lowest=TRUE)", "cut(x, 3)",
  "cut(x, c(9, 1, 5), right=FALSE, include.lowest=T)", 'cut(x, c(0, 3, 6, 9), labels=c("low", "mid", "high"))',
  'cut(x, c(0, 3, 6, 9), c("out", "in", "out"))', "cut(x, seq(0, 9, 3), labels=FALSE)",
  "cut(x, quantile(x), include.lowest=TRUE)", "cut(x, 4, dig.lab=2)",
  'factor(event, labels=c("no", "yes"))', 'factor(f, levels=c("c", "a", "b"), labels=c("z", "y", "x"))',
  'factor(k, labels=c("few", "few", "some", "many"))', 'factor(k, labels="L")',
  'relevel(factor(event, labels=c("no", "yes")), ref="yes")', "factor(k, levels=c(10, 1:3))",
  "interaction(f, g)", 'interaction(f, g, sep="_", lex.order=TRUE)', "interaction(event, g, drop=TRUE)",
  "I(factor(f):factor(g))", "C(factor(f), contr.sum)", "C(factor(f), contr.helmert)",
  "ns(x, knots=quantile(x, probs=c(0.25, 0.75)))", "I(x > quantile(x, 0.3, na.rm=TRUE, names=FALSE, type=6))",
  "I(x / IQR(x))", "asin(sqrt(x / 10))", "acos(x / 10) + atan(z)", "atan2(z, x)", "asinh(z) + acosh(x) + atanh(x / 10)",
  "sinh(z) + cosh(z)", "trunc(3 * z)", "round(pi * z, digits=1)", "qnorm(x / 10) + pnorm(z, sd=2)", "lgamma(x)",
  "as.integer(3 * z)", "as.integer(x > 4)", "as.integer(factor(k))", "as.numeric(factor(f))",
  "as.numeric(as.character(factor(k)))", "as.logical(event)", "as.logical(flag)", "as.character(k)",
  "as.ordered(k)", "as.Date(day)", 'as.Date(slashed, format="%d/%m/%Y")',
  'I(as.Date(day) > as.Date("2020-09-01"))', 'as.numeric(as.Date(day) - as.Date("2020-01-01"))'
)
options(contrasts = c("contr.treatment", "contr.treatment"))
cases <- lapply(setNames(nm = terms), function(term) {
  fit <- lm(as.formula(paste("y ~", term)), d)
  stopifnot(!anyNA(coef(fit)))
  list(coefficients = I(unname(coef(fit))), nobs = nobs(fit), levels = I(as.character(unlist(fit$xlevels))))
})
jsonlite::write_json(list(data = d, cases = cases), "tests/reference/formula_spellings.json",
                     digits = I(12), dataframe = "columns", auto_unbox = TRUE, null = "null")
