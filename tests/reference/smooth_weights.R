# Effective df of smooths with prior weights, for test_smooth_diagnostics.py. Run from this directory.
library(mgcv)
data <- transform(na.omit(read.csv("data/smooths_airquality.csv")), w = 1 + solar %% 4)
families <- list(gamma = Gamma("log"), inverse_gaussian = inverse.gaussian("log"))
edf <- lapply(families, function(family) summary(gam(ozone ~ s(wind), family, data, w, method = "REML"))$edf)
jsonlite::write_json(edf, "smooth_weights.json", auto_unbox = TRUE, digits = 6)
