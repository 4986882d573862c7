"""What the steps share that turn each column into one other."""

from typing import Any

from sklearn.base import OneToOneFeatureMixin

from fastfeat._base import Transformer
from fastfeat._passes import transform_rows
from fastfeat.io._scan import open_source
from fastfeat.io._source import Columns, Source


class ColumnStep(OneToOneFeatureMixin, Transformer):
    """Missing values are skipped, and stay missing."""

    def _open_result(self, X: Any) -> Source:
        self._require_fitted()
        source = open_source(X, self._wanted(True))
        Columns(self.n_features_in_).check(source.columns, type(self).__name__)
        names, fitted = source.columns.names, vars(self).get("feature_names_in_", ())
        # Any names will do, except the fitted ones in another order.
        return self._with_same_columns(source) if names and set(names) == set(fitted) else source

    def _undo(self, source: Source, step: Any, out: Any, work_per_row: int = 0) -> Any:
        return transform_rows(
            source,
            step,
            self.n_features_in_,
            out,
            label="Inverse transform",
            work_per_row=work_per_row,
            names=self.get_feature_names_out,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
