# The answers of glmnet and fixest for validation/glm.py. The arguments are a task and a folder.
args <- commandArgs(TRUE)
path <- function(name) file.path(args[2], name)
write_numbers <- function(values) writeBin(as.numeric(values), path("answer"))

if (args[1] == "glmnet") {
  suppressMessages(library(glmnet))
  table <- read.csv(path("data.csv"))
  fit <- cv.glmnet(
    as.matrix(table[-(1:3)]), table$y, offset = table$offset, foldid = table$fold + 1,
    lambda = scan(path("alphas"), quiet = TRUE), family = "poisson",
    control = list(thresh = 1e-22, maxit = 1e7)
  )
  write_numbers(fit$cvm)
} else if (args[1] == "trade") {
  data(trade, package = "fixest")
  write.csv(trade, path("trade.csv"), row.names = FALSE)
} else {
  # The slopes on all rows, and then each row's held-out prediction.
  suppressMessages(library(fixest))
  table <- read.csv(path("data.csv"))
  fitted <- function(rows) {
    fepois(as.formula(args[3]), rows, glm.tol = 1e-12, fixef.tol = 1e-11, notes = FALSE)
  }
  predicted <- numeric(nrow(table))
  for (held in split(seq_len(nrow(table)), table$fold)) {
    predicted[held] <- predict(fitted(table[-held, ]), table[held, ])
  }
  write_numbers(c(coef(fitted(table)), predicted))
}
