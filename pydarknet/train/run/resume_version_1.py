"""Resumes a run of release 0.1.0, whose state file has version 1.

Such a run uses the loss of 2019. It has no validation, and it does not look for splits in a folder.
"""

from dataclasses import replace
from pathlib import Path

from pydarknet.darknet.names import read_names
from pydarknet.data.coco import CocoDataset, open_coco
from pydarknet.data.dataset import Dataset, Truth, emit_briefly
from pydarknet.data.folders import FileFinder
from pydarknet.data.formats import find_splits, open_split
from pydarknet.models.locate import ModelFiles
from pydarknet.support.diagnostics import Location, Report
from pydarknet.support.filetypes import IMAGE_SUFFIXES
from pydarknet.support.reading import PathLike, is_folder
from pydarknet.train.data.examples import Examples, image_classes
from pydarknet.train.plan.planner import TrainingPlan, checked_architecture, checked_recipe, fitted_cfg, identity_of
from pydarknet.train.run.checkpoints import RunFolder
from pydarknet.train.settings import Settings
from pydarknet.vision.boxes import Labels


def version_1_plan(source: PathLike, files: ModelFiles, settings: Settings, run: RunFolder) -> TrainingPlan:
    if files.zoo:  # the zoo's cfgs have more training keys than in 0.1.0, so use the run's own copy
        files = ModelFiles(run.cfg, None)
    names = read_names(run.names)
    lines, architecture = fitted_cfg(files, checked_architecture(files, settings), names, settings)
    recipe = checked_recipe(architecture, settings, "2019")
    recipe = replace(recipe, augmentation=replace(recipe.augmentation, resize=1, mosaic=False, scale=1))
    report = Report()
    dataset = _open(Path(source), report)
    labels = _labels(dataset, names, report) if architecture.heads else image_classes(dataset, names, report)
    emit_briefly(report)
    training = Examples(dataset.images, [*map(Truth, labels)])
    identity = identity_of(lines, recipe, labels, settings.seed)
    return TrainingPlan(lines, architecture, names, recipe, training, Examples(), identity)


def _open(source: Path, report: Report) -> Dataset:
    if is_folder(source):
        found = FileFinder(IMAGE_SUFFIXES).under(str(source))
        return Dataset(Location(str(source)), [Path(each.path) for each in found if not each.problem], None)
    if source.suffix.lower() == ".json":
        return open_coco(source, report, keep_parents=True)
    return open_split(find_splits(source, report), "train", source)


def _labels(dataset: Dataset, names: list[str], report: Report) -> list[Labels]:
    """Read labels as 0.1.0 did: label files by class id alone, and COCO's boxes without clipping or checks."""
    truths = dataset.read(len(names), Report() if isinstance(dataset, CocoDataset) else report)
    if not isinstance(dataset, CocoDataset):
        return [truth.labels for truth in truths]
    ids = dataset.class_ids(truths, names, report, is_partial=False)
    by_name = dict(zip(dataset.names or (), ids, strict=True))
    labels = []
    for annotation in filter(None, dataset.annotations):
        size = annotation.declared_size or (1, 1)
        rows = [[by_name[box.name], *box.relative(size)] for box in annotation.boxes if not box.is_crowd]
        labels.append(Labels.from_lines(rows))
    return labels
