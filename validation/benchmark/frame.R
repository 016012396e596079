# Shared by fixest.R and sparse_glmnet.R. Their arguments are a folder with a file of doubles for
# each column, a number of threads, a formula and a family. The column `fold` has the folds.
given <- as.list(setNames(commandArgs(TRUE), c("folder", "threads", "formula", "family")))
model <- as.formula(given$formula)
read <- function(name) {
  path <- file.path(given$folder, name)
  readBin(path, "double", file.size(path) / 8)
}
frame <- as.data.frame(sapply(c(all.vars(model), "fold"), read, simplify = FALSE))
y <- frame[[all.vars(model)[1]]]

# Prints the least time of up to seven runs, the process's peak memory in MB, and the answer.
report <- function(run) {
  times <- c()
  while (length(times) < 7 && sum(times) < 1.5) {
    start <- Sys.time()
    answer <- run()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  kilobytes <- gsub("[^0-9]", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))
  cat(min(times), as.numeric(kilobytes) * 1024 / 1e6, format(answer, digits = 12))
}
