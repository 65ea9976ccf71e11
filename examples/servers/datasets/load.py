"""A hand-written module, mounted beside the generated tools of the server "datasets"."""

import io

import pandas as pd
from servers.datasets.read_dataset import read_dataset  # type: ignore[import-not-found]


def load_dataset(name: str) -> pd.DataFrame:
    """Load a data set, such as "sales.csv", as a DataFrame.

    A column called "date" becomes datetimes if it is written as ISO 8601, and stays text if not.
    """
    text = read_dataset(name)["csv"]
    header = pd.read_csv(io.StringIO(text), nrows=0).columns
    dates = ["date"] if "date" in header else []
    return pd.read_csv(io.StringIO(text), parse_dates=dates, date_format="ISO8601")
