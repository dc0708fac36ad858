# Model matrices and predictions. From the project's root: Rscript tests/reference/formulas.R
library(splines)
set.seed(1)
draw <- function(rows, low, high) data.frame(
  y = round(runif(rows, 2, 9), 2), x = round(runif(rows, low, high), 2), z = round(rnorm(rows), 2),
  n = sample(2:30, rows, TRUE), k = rep_len(c(10, 2, 2, 1, 10), rows),
  f = rep_len(c("b", "a", "c"), rows), g = rep_len(c("u", "v"), rows),
  Sepal.Length = round(runif(rows, 4, 8), 1), `my column` = round(rnorm(rows), 2), check.names = FALSE
)
train <- draw(18, 1, 5)
new <- draw(5, 1, 5)
new$x[1:2] <- c(0.25, 6.5)  # beyond both boundary knots

formulas <- c(
  "y ~ log(x) + log2(n) + log10(Sepal.Length)", "y ~ log1p(x) + exp(z) + sqrt(n) + abs(z)",
  "y ~ cos(2*pi*x/3) + sin(2*pi*x/3)", "y ~ x + I(x^2)", "y ~ I(2^x) + I(-z^2) + I(x^-1)",
  "y ~ sqrt(x^2 + 1) + I(2*z^2 + 1)", "y ~ factor(k)", "y ~ as.factor(k) * x",
  'y ~ relevel(factor(f), ref="b")', "y ~ poly(x, 1)", "y ~ poly(x, 4)", "y ~ poly(x, degree=2) + z",
  "y ~ poly(x, 3, raw=TRUE)", "y ~ poly(log(x), 2) * g", "y ~ f * poly(x, 2)",
  "y ~ ns(x, df=1)", "y ~ ns(x, 3)", "y ~ ns(x, df=4) + f", "y ~ ns(x, knots=c(2, 3))",
  "y ~ ns(x, knots=c(2, 3), Boundary.knots=c(0.5, 6))", "y ~ 0 + ns(x, df=4, intercept=TRUE)",
  "y ~ bs(x)", "y ~ bs(x, df=5)", "y ~ bs(x, df=4, degree=2)", "y ~ bs(x, knots=c(2, 3), degree=1)",
  "y ~ scale(x) + scale(z)", "y ~ scale(x, scale=FALSE) * g",
  "y ~ x + offset(log(n))", "y ~ offset(z) + f + offset(log(n))",
  "y ~ .", "y ~ . - n - `my column`", "log(y) ~ . - Sepal.Length + x:z", "y / n ~ x",
  "y ~ (x + z + f)^2", "y ~ x:z + f + x", "y ~ f * g", "y ~ f / x", "y ~ 0 + f + g", "y ~ x - 1",
  "y ~ x * z * g - x:z:g", "y ~ Sepal.Length * `my column`", "y ~ I(`my column`^2) + log(Sepal.Length)", "y ~ 1"
)
cases <- lapply(setNames(nm = formulas), function(formula) {
  fit <- lm(as.formula(formula), train)
  stopifnot(!anyNA(coef(fit)))
  predicted <- suppressWarnings(predict(fit, new, se.fit = TRUE))
  list(matrix = unname(model.matrix(fit)), coefficients = I(unname(coef(fit))),
       estimate = unname(predicted$fit), std_error = unname(predicted$se.fit))
})
jsonlite::write_json(list(train = train, new = new, cases = cases), "tests/reference/formulas.json",
                     digits = I(13), dataframe = "columns")
