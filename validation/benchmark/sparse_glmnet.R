# Time cv.glmnet at its defaults on a ready sparse matrix, for a formula such as y ~ x + factor(g).
# See frame.R. The penalties are in the file `alphas`, and the answer is the least CV error.
suppressMessages(library(glmnet))
source("frame.R")
x <- Matrix::sparse.model.matrix(model, frame)[, -1]
lambda <- read("alphas")
report(function() {
  min(cv.glmnet(x, y, foldid = frame$fold + 1, lambda = lambda, family = given$family)$cvm)
})
