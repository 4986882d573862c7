"""From a folder of Parquet files with text, dates and gaps to a saved model and a file of features."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import fastfeat as ff

random = np.random.default_rng(0)


def invented_flights(n_rows):
    flights = pd.DataFrame(
        {
            "carrier": random.choice(["AA", "DL", "UA", None], n_rows),
            "departure": np.datetime64("2023-01-01T00") + random.integers(0, 8760, n_rows),
            "distance": random.lognormal(6.5, 0.6, n_rows),
        }
    )
    risk = flights.departure.dt.hour / 48 + (flights.carrier == "UA") / 4
    return flights.assign(late=random.random(n_rows) < risk)


with tempfile.TemporaryDirectory() as name:
    (flights := Path(name, "flights")).mkdir()
    for part in range(4):
        invented_flights(25_000).to_parquet(flights / f"{part}.parquet")

    model = ff.make_pipeline(ff.TableVectorizer(), ff.StandardScaler(), ff.SelectKBest(k=5), ff.PCA(2))
    model.fit(flights, y="late")
    ff.save(model, saved := Path(name, "model.ff"))
    features = pd.read_parquet(
        ff.load(saved).transform(flights, out=Path(name, "features.parquet"), keep="late")
    )

    assert features.shape == (100_000, 3)
    print("Selected:", *model[:-1].get_feature_names_out())
