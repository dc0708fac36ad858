# Response-scale, ratio and custom contrasts, proportional weights and trends. Run from this directory: Rscript effects.R
# The rows are those that means.R simulates.
suppressMessages({
  library(emmeans)
  library(jsonlite)
})
emm_options(msg.nesting = FALSE, msg.interaction = FALSE)
data <- as.data.frame(fromJSON("means.json")$data)
data$w <- 1 + seq_len(nrow(data)) %% 3
data$hit <- as.numeric(data$count > 4)

format_table <- function(result, ...) {
  table <- as.data.frame(summary(result, infer = TRUE, ...))
  position <- match("SE", names(table))
  limits <- table[grep("CL$", names(table))]
  formatted <- data.frame(
    estimate = table[[position - 1]], std_error = table$SE, conf_low = limits[[1]], conf_high = limits[[2]]
  )
  if (!is.null(table$contrast)) formatted <- cbind(contrast = as.character(table$contrast), formatted, p_value = table$p.value)
  formatted
}
format_ratios <- function(result) {
  table <- format_table(result, type = "response")
  transform(table, std_error = std_error / estimate)
}

records <- list()
record <- function(name, formula, family, method, call, table, ...) {
  model <- list(formula = formula, family = family, ...)
  records[[name]] <<- list(model = model, method = method, call = call, table = table)
}

formula <- "hit ~ g + sex + x"
probit <- glm(formula, binomial("probit"), data, epsilon = 1e-14)
for (vcov in c("model", "HC0")) {
  grid <- emmeans(probit, "g", by = "sex", vcov. = if (vcov == "HC0") sandwich::sandwich(probit) else vcov(probit))
  call <- list(term = "g", by = "sex")
  record(paste0("difference_", vcov), formula, "binomial", "contrasts", c(call, scale = "response"),
    format_table(pairs(regrid(grid))), link = "probit", vcov = if (vcov == "HC0") vcov)
  record(paste0("ratio_", vcov), formula, "binomial", "contrasts", c(call, ratio = TRUE),
    format_ratios(pairs(regrid(grid, "log"))), link = "probit", vcov = if (vcov == "HC0") vcov)
}
formula <- "y ~ g + x"
gamma <- glm(formula, Gamma, data, epsilon = 1e-14)
# emmeans 1.8 uses z tests for a gamma fit unless it is given the df.
record("gamma_ratio", formula, "gamma", "contrasts", list(term = "g", ratio = TRUE, ref = "a"), link = "inverse",
  format_ratios(contrast(regrid(emmeans(gamma, "g", df = df.residual(gamma)), "log"), "trt.vs.ctrl")))
record("original_scale", "log(y) ~ g + x", "gaussian", "contrasts", list(term = "g", scale = "original"),
  format_table(pairs(regrid(emmeans(lm(log(y) ~ g + x, data), "g")))))

formula <- "y ~ id + x"
grid <- emmeans(lm(formula, data), "id")
record("poly", formula, "gaussian", "contrasts", list(term = "id", custom = "poly"), format_table(contrast(grid, "poly")))
record("consecutive", formula, "gaussian", "contrasts", list(term = "id", custom = "consecutive"),
  format_table(contrast(grid, "consec", adjust = "sidak")))
formula <- "count ~ site + x"
grid <- emmeans(glm(formula, poisson, data, epsilon = 1e-14), "site")
record("fdr", formula, "poisson", "contrasts", list(term = "site", adjust = "fdr"), format_table(pairs(grid, adjust = "fdr")))
custom <- list(halves = c(-1, -1, -1, 1, 1, 1) / 3, sum = c(1, 1, 0, 0, 0, 0))
record("custom", formula, "poisson", "contrasts", list(term = "site", custom = custom), format_table(contrast(grid, custom)))
record("custom_response", formula, "poisson", "contrasts",
  list(term = "site", custom = custom, scale = "response", adjust = "holm"),
  format_table(contrast(regrid(grid), custom, adjust = "holm")))

record_proportional <- function(name, formula, term, at = list(), weighted = FALSE) {
  fit <- if (weighted) lm(as.formula(formula), data, weights = w) else lm(as.formula(formula), data)
  grid <- emmeans(fit, term, at = at, weights = "proportional")
  call <- list(term = term, weights = "proportional", at = if (length(at)) at)
  record(name, formula, "gaussian", "means", call, format_table(grid), weights = if (weighted) "w")
  grid
}
grid <- record_proportional("proportional", "y ~ sex * g + time * treated + x", "sex")
grid <- record_proportional("proportional_joint", "y ~ sex * (g + time) + g:time + x", "sex")
record("proportional_contrast", "y ~ sex * (g + time) + g:time + x", "gaussian", "contrasts",
  list(term = "sex", weights = "proportional"), format_table(pairs(grid)))
grid <- record_proportional("proportional_weighted", "y ~ sex * g + time", "sex", weighted = TRUE)
grid <- record_proportional("proportional_at", "y ~ sex * g + time", "sex", list(g = c("c", "a")))
grid <- record_proportional("proportional_nested", "y ~ g / site + x", "g")
grid <- record_proportional("proportional_over_nest", "y ~ g / site + time", "time")

formula <- "y ~ x * g + sex"
record("trend_pairs", formula, "gaussian", "slopes", list(term = "x", by = "g", pairwise = TRUE),
  format_table(pairs(emtrends(lm(formula, data), "g", "x"))))

writeLines(toJSON(records, dataframe = "columns", auto_unbox = TRUE, digits = I(10), null = "null"), "effects.json")
