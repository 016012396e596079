"""The topics of a summary or report about one model. `regcv.report.kinds` chooses among them."""
