# Writes fixest_errors.json: fixest's default standard errors on the panel of test_sandwich.py.
# Run it in this folder.
library(fixest)
i <- 0:299
noise <- function(a) sin(a * i^2)
d <- data.frame(firm = ifelse(i < 294, i %/% 7, i - 252), year = i %% 7, market = (i^2) %% 11)
d$state <- d$firm %/% 4
d$x1 <- noise(1) + sin(d$firm)
d$x2 <- noise(2) + cos(d$year * d$state)
d$w <- 2 + noise(3)
d$y <- d$x1 - d$x2 / 2 + cos(d$firm) + noise(4) * d$w + sin(d$year + 3 * d$state)
d$visits <- ifelse(d$firm == 5, 0, floor(exp(1 + d$y / 3)))

two <- y ~ x1 + x2 | firm + year
counts <- visits ~ x1 + x2 | firm + year
fits <- list(
  "by the first factor" = feols(two, d, cluster = ~firm),
  "nested in the clusters" = feols(two, d, cluster = ~state),
  "not nested" = feols(two, d, cluster = ~market),
  "two ways" = feols(two, d, cluster = ~ state + market),
  "two ways, both absorbed" = feols(two, d, cluster = ~ firm + year),
  "weights, three factors" = feols(y ~ x1 + x2 | firm + year + market, d, weights = ~w, cluster = ~firm),
  "few levels" = feols(y ~ x1 + x2 | year + market, d, vcov = "hetero"),
  "poisson" = fepois(counts, d, cluster = ~firm, glm.tol = 1e-12, fixef.tol = 1e-10),
  "poisson, two ways" = fepois(counts, d, cluster = ~ state + market, glm.tol = 1e-12, fixef.tol = 1e-10)
)
tables <- lapply(fits, function(fit) unname(as.matrix(coeftable(fit))[, 1:4]))
jsonlite::write_json(tables, "fixest_errors.json", digits = 12, pretty = TRUE)
