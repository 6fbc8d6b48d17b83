"""The JSON that `darknet detector test -out` writes. The spacing is the same, but here strings are escaped."""

from collections.abc import Iterable, Sequence

from pydarknet.support.text import as_json

SEPARATOR = ", \n"


def frame_text(number: int, filename: str, objects: Iterable[str]) -> str:
    return _frame(number, filename, f'"objects": [ \n{SEPARATOR.join(objects)}\n ]')


def failure_text(number: int, filename: str, problem: str) -> str:
    return _frame(number, filename, f'"error":{as_json(problem)}')


def object_text(class_id: int, name: str, xywh: Sequence[float], confidence: float) -> str:
    x, y, width, height = xywh
    box = f'"center_x":{x:f}, "center_y":{y:f}, "width":{width:f}, "height":{height:f}'
    label = f'"class_id":{class_id}, "name":{as_json(name)}'
    return f'  {{{label}, "relative_coordinates":{{{box}}}, "confidence":{confidence:f}}}'


def _frame(number: int, filename: str, body: str) -> str:
    return f'{{\n "frame_id":{number}, \n "filename":{as_json(filename)}, \n {body} \n}}'
