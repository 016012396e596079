# grpreg's path for the data in a folder, written to coefs.csv there.
library(grpreg)
args <- commandArgs(TRUE)
read <- function(name) as.matrix(read.csv(file.path(args[1], name), header = FALSE))
fit <- grpreg(
  read("x.csv"), drop(read("y.csv")), drop(read("group.csv")),
  penalty = "grLasso", family = args[2],
  lambda = drop(read("lambda.csv")), eps = 1e-13, max.iter = 1e8
)
coefs <- format(t(coef(fit)), digits = 17)
write.table(coefs, file.path(args[1], "coefs.csv"), sep = ",", quote = FALSE, row.names = FALSE, col.names = FALSE)
