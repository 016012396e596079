from regcv.report.wording import specification

__all__ = ["specification"]
