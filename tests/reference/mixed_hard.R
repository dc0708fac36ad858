# The log-likelihoods that lmer and glmmTMB reach on the hard problems; null where they fail.
# Run in this directory: python ../hard_mixed_problems.py | Rscript mixed_hard.R
suppressMessages({ library(lme4); library(glmmTMB); library(jsonlite) })
compute_loglik <- function(d) {
  d <- transform(d, g = factor(g), h = factor(h))
  formula <- as.formula(d$formula[1])
  if (d$family[1] == "gaussian") return(as.numeric(logLik(lmer(formula, d))))
  family <- switch(d$family[1], binomial = binomial(), poisson = poisson(), negbin = nbinom2(), gamma = Gamma("log"))
  -glmmTMB(formula, d, family, weights = n, se = FALSE)$fit$objective
}
problems <- read.csv(file("stdin"))
logliks <- sapply(split(problems, problems$problem), function(d) {
  tryCatch(suppressMessages(suppressWarnings(compute_loglik(d))), error = function(error) NA)
})
writeLines(toJSON(unname(logliks), digits = 6, na = "null"), "mixed_hard.json")
