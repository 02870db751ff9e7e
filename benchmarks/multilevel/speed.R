# With a row's name and a file: writes that data set there, unless the file exists; then prints the
# seconds that each peer takes over it, and its coefficients.
suppressMessages({ library(lme4); library(glmmTMB); library(jsonlite) })
given <- commandArgs(trailingOnly = TRUE)
task <- fromJSON(given[1])
if (!file.exists(given[2])) {
  rows <- get(task$name)
  rows[] <- lapply(rows, function(column) if (is.factor(column)) as.character(column) else column)
  writeLines(toJSON(as.list(rows), digits = NA), given[2])
}
rows <- as.data.frame(fromJSON(given[2]))
formula <- as.formula(task$formula)

by_lme4 <- function() {
  fit <- if (task$family == "gaussian") {
    lmer(formula, rows, REML = FALSE, control = lmerControl(calc.derivs = FALSE))
  } else {
    # Its profiles need the derivatives, and fail under the faster optimiser.
    control <- if (task$profile) glmerControl() else glmerControl("nloptwrap", calc.derivs = FALSE)
    glmer(formula, rows, task$family, control = control)
  }
  if (task$profile) confint(fit, quiet = TRUE)
  fixef(fit)
}

by_glmmTMB <- function(control = glmmTMBControl()) {
  fit <- glmmTMB(formula, rows, task$family, control = control)
  if (task$profile) confint(fit, method = "uniroot")
  fixef(fit)$cond
}

peers <- list(lme4 = by_lme4, glmmTMB = by_glmmTMB,
              # The coefficients join the inner search, which is faster where there are many.
              `glmmTMB, profile = TRUE` = function() by_glmmTMB(glmmTMBControl(profile = TRUE)))
found <- lapply(peers[unlist(task$peers)], function(peer) {
  seconds <- system.time(coefficients <- suppressWarnings(peer()))[["elapsed"]]
  # A short fit is run again, so that loading its code is not counted.
  if (seconds < 2) seconds <- min(seconds, system.time(suppressWarnings(peer()))[["elapsed"]])
  list(seconds = seconds, intercept = coefficients[[1]])
})
cat(toJSON(found, digits = NA, auto_unbox = TRUE))
