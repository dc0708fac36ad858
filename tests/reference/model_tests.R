# Term tests, fit statistics and model comparisons from car, lmerTest, glmmTMB, pscl and mgcv.
# Run in this directory: Rscript model_tests.R
suppressMessages({ library(car); library(glmmTMB); library(jsonlite); library(lmerTest); library(mgcv) })
read_table <- function(name) read.csv(file.path("../../glmkit/datasets", paste0(name, ".csv")))
results <- list()

births <- read_table("birthwt")
births$w <- 1 + (seq_len(nrow(births)) - 1) %% 3
linear <- lm(bwt ~ age + factor(race) * smoke, births, weights = w)
sum_coded <- update(linear, contrasts = list("factor(race)" = contr.sum))
results$sum_squares <- list(
  "1" = head(anova(linear)[["Sum Sq"]], -1), "2" = head(Anova(linear)[["Sum Sq"]], -1),
  "3" = Anova(sum_coded, type = 3)[["Sum Sq"]][2:5], residual = deviance(linear)
)
summarize_linear <- function(fit) with(summary(fit), list(
  adj_r_squared = adj.r.squared, f_statistic = fstatistic[[1]],
  f_p_value = pf(fstatistic[[1]], fstatistic[[2]], fstatistic[[3]], lower.tail = FALSE)
))
results$linear <- list(
  "bwt ~ age + factor(race) * smoke" = summarize_linear(linear),
  "bwt ~ 0 + age + lwt" = summarize_linear(lm(bwt ~ 0 + age + lwt, births, weights = w))
)
results$robust_f <- linearHypothesis(linear, diag(7)[-1, ], white.adjust = "hc3")$F[2]
articles <- read_table("biochemists")
compute_mcfadden <- function(fit) 1 - as.numeric(logLik(fit) / logLik(update(fit, . ~ 1)))
results$pseudo_r_squared <- list(
  poisson = compute_mcfadden(glm(art ~ kid5 + ment, poisson, articles)),
  negbin = compute_mcfadden(MASS::glm.nb(art ~ kid5 + ment, articles))
)

# Mixed models, on an unbalanced table.
sleep <- read_table("sleepstudy")
sleep$arm <- c("a", "b", "c")[sleep$Subject %% 3 + 1]
sleep$phase <- ifelse(sleep$Days %% 3 == 0, "u", "v")
sleep <- sleep[seq_len(nrow(sleep)) %% 7 != 0, ]
to_f_table <- function(table) list(
  df = table$NumDF, df_resid = table$DenDF, statistic = table[["F value"]], p_value = table[["Pr(>F)"]]
)
mixed <- lmer(Reaction ~ Days + arm * phase + (Days | Subject), sleep, control = lmerControl("bobyqa"))
results$mixed_anova <- lapply(c("1" = 1, "2" = 2, "3" = 3), function(type) to_f_table(anova(mixed, type = type)))
results$mixed_test <- to_f_table(contest(mixed, diag(7)[2:3, ]))
results$mixed_coefs <- setNames(as.list(as.data.frame(coef(summary(mixed)))), c("estimate", "std_error", "df", "statistic", "p_value"))
intercepts <- lmer(Reaction ~ Days + (1 | Subject), sleep)
slopes <- lmer(Reaction ~ Days + (Days | Subject), sleep, control = lmerControl("bobyqa"))
results$mixed_compare <- with(suppressMessages(anova(slopes, intercepts, lm(Reaction ~ Days, sleep))), list(aic = AIC, statistic = Chisq))
results$mixed_components <- as.data.frame(VarCorr(slopes))$sdcor
results$mixed_effects <- with(as.data.frame(ranef(slopes)), list(term = term, level = grp, estimate = condval, std_error = condsd))
# Nakagawa's R², with Johnson's mean variance of the random slopes.
compute_r_squared <- function(x, beta, z, covariance, residual) {
  fixed <- var(drop(x %*% beta))
  random <- mean(rowSums((z %*% covariance) * z))
  total <- fixed + random + residual
  list(icc = random / (random + residual), r_squared_marginal = fixed / total, r_squared_conditional = 1 - residual / total)
}
x <- model.matrix(slopes)
results$mixed_r_squared <- compute_r_squared(x, fixef(slopes), x, VarCorr(slopes)$Subject, sigma(slopes)^2)
herds <- glmmTMB(cbind(incidence, size - incidence) ~ factor(period) + (1 | herd), read_table("cbpp"), binomial)
results$binomial_mixed_lrt <- drop1(herds, test = "Chisq")$LRT[2]

inflated <- glmmTMB(art ~ kid5 + ment, articles, poisson, ziformula = ~ phd + ment)
results$inflated <- list(statistic = sapply(
  list(update(inflated, . ~ ment), update(inflated, . ~ kid5), update(inflated, ziformula = ~ment), update(inflated, ziformula = ~phd)),
  function(reduced) 2 * as.numeric(logLik(inflated) - logLik(reduced))
), aic = AIC(inflated), profile = unname(confint(inflated, parm = 1:3, method = "uniroot")[, 1:2]))

smooth <- gam(bwt ~ factor(race) + smoke + s(lwt) + s(age), data = births, method = "REML")
results$smooth_anova <- setNames(as.list(as.data.frame(anova(smooth)$pTerms.table)), c("df", "statistic", "p_value"))
results$smooth_adj_r_squared <- summary(smooth)$r.sq

write_json(results, "model_tests.json", digits = 10, auto_unbox = TRUE, na = "null")
