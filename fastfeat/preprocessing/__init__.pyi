from ._cleaner import Cleaner
from ._clipper import OutlierClipper
from ._date_features import DateFeatures
from ._imputer import SimpleImputer
from ._normalizer import Normalizer
from ._one_hot import OneHotEncoder
from ._ordinal import OrdinalEncoder
from ._power import PowerTransformer
from ._profile import profile
from ._robust import RobustScaler
from ._scalers import MaxAbsScaler, MinMaxScaler, StandardScaler
from ._skew import SkewTransformer
from ._vectorizer import TableVectorizer

__all__ = [
    "Cleaner",
    "DateFeatures",
    "MaxAbsScaler",
    "MinMaxScaler",
    "Normalizer",
    "OneHotEncoder",
    "OrdinalEncoder",
    "OutlierClipper",
    "PowerTransformer",
    "RobustScaler",
    "SimpleImputer",
    "SkewTransformer",
    "StandardScaler",
    "TableVectorizer",
    "profile",
]
