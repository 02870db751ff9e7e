"""The request of each case."""

import io
from dataclasses import dataclass

import numpy as np

from benchmarks.breadth.cases import ENDPOINTS, INTERVALS, STORED
from benchmarks.breadth.samples import dumps

NEW_ROWS = {"dose": [-1, 0, 2], "age": [30, 50, 70], "site": ["east"] * 3}


@dataclass(frozen=True)
class Request:
    path: str
    fields: dict
    as_table: bool = False

    def split(self):
        """The columns, and the fields with each column's name in its place."""
        table = {name: v for name, v in self.fields.items() if isinstance(v, np.ndarray)}
        return table, self.fields | {name: name for name in table}

    def encode(self):
        """The body and its content type."""
        if not self.as_table:
            return dumps(self.fields), "application/json"
        (table, fields), text = self.split(), io.BytesIO()
        columns = np.column_stack(list(table.values()))
        np.savetxt(text, columns, "%.12g", ",", header=",".join(table), comments="")
        part = b'--cut\r\nContent-Disposition: form-data; name="%b"%b\r\n\r\n%b\r\n'
        body = part % (b"table", b'; filename="table.csv"', text.getvalue())
        body += part % (b"request", b"", dumps(fields)) + b"--cut--\r\n"
        return body, "multipart/form-data; boundary=cut"


def _derived(case, sample):
    if case.has_predictors:
        slope = "coef[1,dose]" if case.family == "categorical" else "coef[dose]"
        return {"ratio": f"exp(2 * {slope})"}
    if case.family == "categorical":
        return {"odds": "p[1] / p[0]"}
    if case.family == "ordinal":
        return {"rating": "mean()"}
    return {"high": "quantile(0.99)", "beyond": f"sf({sample.middle})"}


def _predict(case, sample):
    has_labels = case.family in ("categorical", "ordinal")
    asked = {} if has_labels else {"at": [sample.middle], "quantiles": [0.1, 0.9]}
    return asked | ({"predictors": NEW_ROWS} if case.has_predictors else {})


def _option_fields(case, sample):
    """Each interval method gets a derived quantity to work on."""
    derived = {"derived": _derived(case, sample)}
    return {
        "none": {},
        "derived": derived,
        "predict": {"predict": _predict(case, sample)},
        "effects": {"marginal_effects": ["dose", "site"]},
        "clusters": {"clusters": np.arange(case.rows) // 3},
        **{flag: {flag: True} for flag in ("curves", "robust", "loo")},
        **{method: {"interval_method": method} | derived for method in INTERVALS},
        **{option: {"store": True} for option in STORED},
    }[case.option]


def first_request(case, sample):
    path, fields = ENDPOINTS[case.endpoint]
    body = sample.columns | sample.model | fields | _option_fields(case, sample)
    if case.endpoint != "select":
        body["family"] = case.family
    elif case.model == "mixture":
        body["components"] = [1, 2]
    if path.startswith("/v1/groups"):
        body["groups"] = np.arange(case.rows) % max(2, round(case.rows**0.5 / 3))
    if case.endpoint == "compare" and case.family in ("cauchy", "student_t"):
        body["compare"] = body["compare"] | {"quantity": "quantile(0.5)"}
    if case.endpoint == "batch":
        body = {"requests": [{"path": "/v1/mle", "body": body}]}
    return Request(path, body, case.kind == "csv")


def with_stored_fit(case, sample, fit):
    """Scores new rows from the fit, or updates it with the sample's."""
    if case.option == "score":
        return Request("/v1/predict", {"fit": fit, "predict": _predict(case, sample)})
    return Request("/v1/bayes", sample.columns | {"fit": fit, "store": True}, case.kind == "csv")
