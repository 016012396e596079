# Time a loop of fixest refits, for a formula such as y ~ x | g. See frame.R. The answer is the mean
# held-out deviance, which for the gaussian family is the MSE.
suppressMessages(library(fixest))
source("frame.R")
setFixest_nthreads(as.integer(given$threads))
setFixest_notes(FALSE)
family <- get(given$family)()
fit <- function(rows) {
  if (given$family == "gaussian") feols(model, rows, fixef.rm = "none") else feglm(model, rows, family)
}
report(function() {
  deviances <- lapply(split(seq_along(y), frame$fold), function(held) {
    family$dev.resids(y[held], predict(fit(frame[-held, ]), frame[held, ]), 1)
  })
  mean(unlist(deviances), na.rm = TRUE) # fixest predicts nothing at an unseen level
})
