"""Trains and exports scikit-learn, LightGBM and XGBoost models on scikit-learn's own data sets.

usage: tabular.py OUTPUT_FOLDER

Beside each NAME.onnx it writes NAME.json, with feeds and native onnxruntime's outputs for them.
The peer's JavaScript API cannot pass the maps that most of these models give.
"""

import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from numpy.typing import NDArray
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import (
    cluster,
    datasets,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

Array = NDArray[Any]
Export = tuple[str, Any, Array]

SENTENCES = {
    "The linnet sings from the top of the gorse": "birds",
    "Finches and linnets feed on small seeds": "birds",
    "A flock of finches left the hedge at dawn": "birds",
    "The compiler keeps twelve vectors in registers": "computers",
    "Registers spill when the loop needs too many vectors": "computers",
    "A small cache makes the compiler's loop slow": "computers",
}


def tasks() -> Iterator[tuple[str, Array, Array]]:
    for name, load in [
        ("binary", datasets.load_breast_cancer),
        ("multiclass", datasets.load_wine),
        ("regression", datasets.load_diabetes),
    ]:
        x, y = load(return_X_y=True)
        yield name, preprocessing.scale(x).astype(np.float32), y


def with_gaps(x: Array) -> Array:
    return np.where(np.random.default_rng(1).random(x.shape) < 0.1, np.float32("nan"), x)


def classifiers() -> list[Any]:
    return [
        tree.DecisionTreeClassifier(),
        ensemble.RandomForestClassifier(),
        ensemble.GradientBoostingClassifier(n_estimators=30),
        ensemble.AdaBoostClassifier(n_estimators=10),
        linear_model.LogisticRegression(),
        linear_model.SGDClassifier(loss="log_loss"),
        svm.LinearSVC(),
        svm.SVC(probability=True),
        svm.NuSVC(kernel="poly"),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(),
        neural_network.MLPClassifier(max_iter=30),
    ]


def regressors() -> list[Any]:
    return [
        ensemble.ExtraTreesRegressor(n_estimators=20),
        ensemble.GradientBoostingRegressor(),
        ensemble.IsolationForest(n_estimators=5),
        linear_model.Ridge(),
        svm.SVR(),
        svm.OneClassSVM(),
        neighbors.KNeighborsRegressor(),
        cluster.KMeans(),
        decomposition.PCA(4),
    ]


def from_sklearn(name: str, model: Any, x: Array, y: Array) -> Export:
    exported = skl2onnx.to_onnx(model.fit(x, y), x[:1], target_opset={"": 21, "ai.onnx.ml": 3})
    return f"sklearn-{name}", exported, x


def sklearn_exports(task: str, x: Array, y: Array) -> Iterator[Export]:
    labels = np.array(["red", "white", "rosé"])[y] if task == "multiclass" else y
    for model in regressors() if task == "regression" else classifiers():
        yield from_sklearn(f"{task}-{type(model).__name__}", model, x, labels)


def boosted_exports(task: str, x: Array, y: Array) -> Iterator[Export]:
    x = with_gaps(x)
    types = [("X", FloatTensorType([None, x.shape[1]]))]
    kind = "Regressor" if task == "regression" else "Classifier"
    model = getattr(xgboost, f"XGB{kind}")(n_estimators=50, n_jobs=1).fit(x, y)
    yield f"xgboost-{task}", onnxmltools.convert_xgboost(model, initial_types=types), x
    x = np.column_stack([np.nan_to_num(x[:, 0] * 3 + 9).round().clip(0), x[:, 1:]])
    model = getattr(lightgbm, f"LGBM{kind}")(n_jobs=1, verbose=-1, min_data_per_group=5)
    model.fit(x, y, categorical_feature=[0])
    yield f"lightgbm-{task}", onnxmltools.convert_lightgbm(model, initial_types=types), x


def pipeline_exports() -> Iterator[Export]:
    x, y = datasets.load_wine(return_X_y=True)
    cleaning = [impute.SimpleImputer(), preprocessing.StandardScaler(), preprocessing.Normalizer()]
    numeric = make_pipeline(*cleaning, linear_model.LogisticRegression())
    yield from_sklearn("numeric-pipeline", numeric, with_gaps(x.astype(np.float32)), y)

    grades = np.array(["low", "middle", "high"])[(preprocessing.minmax_scale(x) * 2.9).astype(int)]
    for encoder in [preprocessing.OneHotEncoder(), preprocessing.OrdinalEncoder()]:
        categorical = make_pipeline(encoder, tree.DecisionTreeClassifier())
        yield from_sklearn(f"{type(encoder).__name__}-pipeline", categorical, grades, y)

    text = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), naive_bayes.MultinomialNB())
    sentences, topics = np.array(list(SENTENCES)), np.array(list(SENTENCES.values()))
    exported = skl2onnx.to_onnx(
        text.fit(sentences, topics), sentences[:1], options={TfidfVectorizer: {"locale": "C.UTF-8"}}
    )
    yield "sklearn-text-pipeline", exported, sentences


def exports() -> Iterator[Export]:
    for task in tasks():
        yield from sklearn_exports(*task)
        yield from boosted_exports(*task)
    yield from pipeline_exports()


def plain(value: Any) -> Any:
    """A tensor with null for NaN, or a sequence of maps as lists of pairs."""
    if isinstance(value, list):
        return [list(item.items()) for item in value]
    return {
        "type": "string" if value.dtype.kind in "OU" else value.dtype.name,
        "dims": value.shape,
        "values": [item if item == item else None for item in value.ravel().tolist()],
    }


def main(folder: str) -> None:
    warnings.simplefilter("ignore")
    np.random.seed(1)
    onnxruntime.set_default_logger_severity(3)
    Path(folder).mkdir()
    for name, model, x in exports():
        content = model.SerializeToString()
        session = onnxruntime.InferenceSession(content)
        names = [output.name for output in session.get_outputs()]
        outputs = dict(zip(names, map(plain, session.run(None, {"X": x})), strict=True))
        Path(folder, f"{name}.onnx").write_bytes(content)
        Path(folder, f"{name}.json").write_text(json.dumps({"X": plain(x), "outputs": outputs}))


if __name__ == "__main__":
    main(*sys.argv[1:])
