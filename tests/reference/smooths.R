# Smooths from mgcv's gam(method = "REML"). Run in this directory: Rscript smooths.R
# It writes data/smooths_*.csv from R packages: mcycle (Silverman 1985) and epil (Thall and Vail 1990) from MASS,
# Wage (James, Witten, Hastie and Tibshirani 2013) from ISLR, and quakes, airquality and ChickWeight from datasets.
suppressMessages({ library(jsonlite); library(mgcv) })

export_data <- function(data, name) {
  path <- sprintf("data/smooths_%s.csv", name)
  write.csv(data, path, row.names = FALSE, quote = FALSE, na = "")
  read.csv(path, stringsAsFactors = TRUE)
}
read_bundled <- function(name) read.csv(sprintf("../../glmkit/datasets/%s.csv", name), stringsAsFactors = TRUE)

datasets <- list(
  mcycle = export_data(transform(MASS::mcycle, w = ifelse(times < 14, 20, 1)), "mcycle"),
  wage = export_data(with(ISLR::Wage, data.frame(
    year, age, education = letters[as.integer(education)], job = letters[as.integer(jobclass)], wage = round(wage, 2)
  )), "wage"),
  quakes = export_data(quakes, "quakes"),
  airquality = export_data(setNames(airquality[1:4], c("ozone", "solar", "wind", "temp")), "airquality"),
  chicks = export_data(with(ChickWeight, data.frame(
    weight, time = Time, chick = paste0("c", Chick), diet = letters[as.integer(Diet)]
  )), "chicks"),
  epil = export_data(with(MASS::epil, data.frame(y, trt, base, age, subject = paste0("s", subject))), "epil"),
  trees = read_bundled("trees"), birthwt = read_bundled("birthwt"), menarche = read_bundled("menarche"),
  nottingham = read_bundled("nottingham"),
  oxford = read.table("../../../shared/data/OxfordWeather.txt",
    col.names = c("year", "month", "maxTemp", "minTemp", "frost", "rain", "sun"))
)
datasets$quakes <- transform(datasets$quakes, excess = pmax(stations - 17, 0), size = findInterval(stations, c(18, 30, 50)) + 1)
set.seed(1)
x <- round(runif(2600), 6)
datasets$many_values <- export_data(data.frame(x, y = round(sin(20 * x) + rnorm(2600, sd = 0.3), 2)), "many_values")

summarize_fit <- function(name, formula, family = gaussian(), ...) {
  data <- datasets[[name]]
  fit <- do.call(gam, list(formula, family = family, data = data, method = "REML", ...))
  complete <- setdiff(seq_len(nrow(data)), fit$na.action)
  rows <- complete[round(seq(1, length(complete), length.out = 12))]
  is_random <- vapply(fit$smooth, inherits, TRUE, "random.effect")
  random_labels <- vapply(fit$smooth[is_random], `[[`, "", "label")
  link <- predict(fit, data[rows, ], se.fit = TRUE, exclude = random_labels)
  tables <- summary(fit)
  smooths <- tables$s.table[!is_random, , drop = FALSE]
  list(
    rows = rows - 1, link = unname(as.matrix(link$fit)[, 1]), link_se = unname(as.matrix(link$se.fit)[, 1]),
    estimates = I(unname(tables$p.table[, 1])), std_errors = I(unname(tables$p.table[, 2])),
    edf = I(unname(smooths[, 1])), df = I(unname(smooths[, 2])), statistic = I(unname(smooths[, 3])),
    p_value = I(unname(smooths[, 4])), df_resid = df.residual(fit), dispersion = fit$sig2, deviance = deviance(fit),
    loglik = as.numeric(logLik(fit))
  )
}

cycle <- list(month = c(0.5, 12.5))
results <- list(
  mcycle = summarize_fit("mcycle", accel ~ s(times)),
  mcycle_k = summarize_fit("mcycle", accel ~ s(times, k = 30)),
  mcycle_cr = summarize_fit("mcycle", accel ~ s(times, bs = "cr", k = 15), weights = quote(w)),
  mcycle_knots = summarize_fit("mcycle", accel ~ s(times, bs = "cr", k = 6), knots = list(times = c(5, 15, 20, 30, 40, 50))),
  wage = summarize_fit("wage", wage ~ education + s(age) + s(year, k = 7)),
  wage_by = summarize_fit("wage", log(wage) ~ job + s(age, by = job)),
  wage_logistic = summarize_fit("wage", I(wage > 150) ~ year + education + s(age), binomial()),
  oxford = summarize_fit("oxford", maxTemp ~ s(month, bs = "cc") + s(year), knots = cycle),
  oxford_rain = summarize_fit("oxford", rain ~ s(sun) + s(maxTemp), Gamma("log")),
  oxford_frost = summarize_fit("oxford", frost ~ s(minTemp) + s(year), quasipoisson()),
  nottingham = summarize_fit("nottingham", temp ~ s(month, bs = "cc") + s(year), knots = cycle),
  nottingham_cycle = summarize_fit("nottingham", temp ~ s(month) + s(year, bs = "cc", k = 6)),
  trees = summarize_fit("trees", Volume ~ s(Height) + s(Girth), Gamma("log")),
  trees_offset = summarize_fit("trees", Volume ~ s(Girth) + offset(log(Height)), inverse.gaussian("log")),
  ozone = summarize_fit("airquality", ozone ~ s(solar) + s(wind) + s(temp), Gamma("log")),
  solar_beta = summarize_fit("airquality", I(solar / 340) ~ s(temp), betar()),
  ozone_tensor = summarize_fit("airquality", log(ozone) ~ te(wind, temp)),
  ozone_by = summarize_fit("airquality", log(ozone) ~ s(temp) + s(temp, by = wind)),
  quakes_surface = summarize_fit("quakes", depth ~ s(long, lat)),
  quakes_poisson = summarize_fit("quakes", stations ~ s(mag) + s(depth), poisson()),
  quakes_quasi = summarize_fit("quakes", stations ~ s(mag) + te(long, lat, k = c(4, 6)), quasipoisson()),
  quakes_negbin = summarize_fit("quakes", stations ~ s(mag) + s(depth), nb()),
  quakes_ordinal = summarize_fit("quakes", size ~ s(mag) + s(depth), ocat(R = 4)),
  quakes_hurdle = summarize_fit("quakes", list(excess ~ s(mag) + s(depth), ~mag), ziplss()),
  mcycle_dispersion = summarize_fit("mcycle", list(accel ~ s(times, k = 15), ~ times + I(times^2)), gaulss(b = 0)),
  birthwt = summarize_fit("birthwt", low ~ smoke + s(age) + s(lwt), binomial()),
  menarche = summarize_fit("menarche", cbind(Menarche, Total - Menarche) ~ s(Age), binomial("cloglog")),
  many_values = summarize_fit("many_values", y ~ s(x)),
  chicks = summarize_fit("chicks", log(weight) ~ diet + s(time) + s(chick, bs = "re")),
  epil = summarize_fit("epil", y ~ trt + s(base) + s(subject, bs = "re"), poisson())
)
mcycle_fit <- gam(accel ~ s(times), data = datasets$mcycle, method = "REML")
basis <- predict(mcycle_fit, datasets$mcycle[results$mcycle$rows + 1, ], type = "lpmatrix")
results$mcycle_sandwich <- list(
  rows = results$mcycle$rows, link_se = unname(sqrt(rowSums(basis %*% vcov(mcycle_fit, sandwich = TRUE) * basis)))
)
lines <- sprintf('"%s": %s', names(results), vapply(results, toJSON, "", digits = I(7), auto_unbox = TRUE))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "smooths.json")
