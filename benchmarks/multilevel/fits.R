# Reads one design a line from the first file, and appends each peer's maximum to the second.
suppressMessages({ library(lme4); library(glmmTMB); library(jsonlite) })
files <- commandArgs(trailingOnly = TRUE)

described <- function(fit, coefficients, covariances) {
  list(value = as.numeric(logLik(fit)), coefficients = unname(coefficients), sigma = sigma(fit),
       covariances = lapply(covariances, function(each) matrix(each, nrow(each))))
}

by_lme4 <- function(design, rows) {
  formula <- as.formula(design$formula)
  fit <- if (design$family == "gaussian") {
    lmer(formula, rows, REML = FALSE, control = lmerControl(calc.derivs = FALSE))
  } else {
    glmer(formula, rows, design$family, nAGQ = design$nodes,
          control = glmerControl(optimizer = "nloptwrap", calc.derivs = FALSE))
  }
  described(fit, fixef(fit), VarCorr(fit))
}

by_glmmTMB <- function(design, rows) {
  fit <- glmmTMB(as.formula(design$formula), rows, design$family, se = FALSE)
  described(fit, fixef(fit)$cond, VarCorr(fit)$cond)
}

for (line in readLines(files[1])) {
  design <- fromJSON(line)
  rows <- as.data.frame(design$columns)
  found <- lapply(list(lme4 = by_lme4, glmmTMB = by_glmmTMB)[design$peers], function(peer) {
    tryCatch(suppressMessages(suppressWarnings(peer(design, rows))), error = function(e) NULL)
  })
  cat(toJSON(list(seed = design$seed, fits = Filter(length, found)), digits = NA,
             auto_unbox = TRUE, na = "null"), "\n", file = files[2], append = TRUE, sep = "")
}
