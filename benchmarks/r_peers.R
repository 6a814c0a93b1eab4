# Rscript r_peers.R TABLE THREADS: a line for each job, of its name, seconds, estimate and standard error.
# A job whose package is not installed prints no line. Starting R and reading the table are not timed.
arguments <- commandArgs(trailingOnly = TRUE)
if (!requireNamespace("data.table", quietly = TRUE)) quit()
threads <- as.integer(arguments[2])
data.table::setDTthreads(threads)
table <- data.table::fread(arguments[1])

timed <- function(name, job) {
  times <- c()
  while (length(times) < 7 && sum(times) < 8) times <- c(times, system.time(answer <- job())[["elapsed"]])
  cat(name, sprintf("%.17g", c(min(times), answer)), "\n")
}

if (requireNamespace("fixest", quietly = TRUE)) {
  library(fixest)
  setFixest_nthreads(threads)
  setFixest_notes(FALSE)
  first <- function(fit) unlist(coeftable(fit)[1, 1:2])
  timed("clustered", function() first(feols(y ~ dose + x | place + year, table, vcov = ~place)))
  timed("poisson", function() first(fepois(count ~ dose + x | place + year, table, vcov = ~place)))
  within <- vcov_conley(lat = "lat", lon = "lon", cutoff = 10, ssc = ssc(K.adj = FALSE))
  timed("conley", function() first(feols(y ~ dose + x | place + year, table, vcov = within)))
}

if (requireNamespace("did", quietly = TRUE)) {
  # The overall effect and the event study. Ours adds a uniform band, whose bootstrap would triple did's time.
  timed("did", function() {
    cells <- did::att_gt(
      "y", "year", "place", "start", data = table, base_period = "universal", est_method = "reg",
      bstrap = FALSE, cband = FALSE
    )
    did::aggte(cells, "dynamic")
    overall <- did::aggte(cells, "simple")
    c(overall$overall.att, overall$overall.se)
  })
}
