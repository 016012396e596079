# Time a loop of leaps' exhaustive searches on the arrays in a folder: one for each fold, scored at
# every size, and one on all rows. Prints seconds and the least CV error.
library(leaps)
read <- function(name) {
  path <- file.path(commandArgs(TRUE)[1], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- read("y")
x <- matrix(read("x"), nrow = length(y))
colnames(x) <- paste0("x", seq_len(ncol(x)))
fold <- read("fold")
search <- function(rows) regsubsets(x[rows, ], y[rows], nvmax = ncol(x), really.big = TRUE)
times <- c()
while (length(times) < 7 && sum(times) < 1.5) {
  start <- Sys.time()
  total <- 0
  for (k in unique(fold)) {
    held <- cbind("(Intercept)" = 1, x[fold == k, ])
    errors <- function(b) sum((y[fold == k] - held[, names(b)] %*% b)^2)
    total <- total + sapply(coef(search(fold != k), seq_len(ncol(x))), errors)
  }
  final <- coef(search(TRUE), which.min(total))
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
cat(min(times), format(min(total) / length(y), digits = 15))
