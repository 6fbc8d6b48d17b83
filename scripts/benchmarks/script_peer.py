"""What a user would write with OpenCV and OpenVINO in place of `pydarknet detect`. It imports nothing of ours.

python script_peer.py MODEL.onnx VIDEO|FOLDER [OUTPUT_FOLDER]
"""

import os
import sys
from pathlib import Path
from typing import Any

os.environ["CI"] = "true"  # so that OpenVINO sends no usage data

import cv2
import numpy as np
import openvino

model = openvino.Core().compile_model(sys.argv[1], "CPU")
source = Path(sys.argv[2])
output = Path(sys.argv[3]) if len(sys.argv) > 3 else None
size = tuple(model.input(0).partial_shape[axis].get_length() for axis in (3, 2))


def annotate(image: Any) -> Any:
    results = model(cv2.dnn.blobFromImage(image, 1 / 255, size, swapRB=True))
    boxes = results[0].reshape(-1, 4)
    scores = results[1].reshape(len(boxes), -1)
    rows, labels = np.nonzero(scores > 0.25)
    corners = boxes[rows] * np.tile(image.shape[1::-1], 2)
    rectangles = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).astype(int).tolist()
    kept = cv2.dnn.NMSBoxesBatched(rectangles, scores[rows, labels].tolist(), labels.tolist(), 0.25, 0.45)
    for index in kept if output else ():
        cv2.rectangle(image, rectangles[index], (0, 255, 0), 2)
        cv2.putText(image, str(labels[index]), rectangles[index][:2], cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 255, 0), 2)
    return image


if source.is_dir():
    for path in sorted(source.iterdir()):
        annotated = annotate(cv2.imread(str(path)))
        if output:
            cv2.imwrite(str(output / path.name), annotated)
else:
    video = cv2.VideoCapture(str(source))
    frame_size = int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
    writer = output and cv2.VideoWriter(str(output / "out.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, frame_size)
    while (frame := video.read()[1]) is not None:
        annotated = annotate(frame)
        if writer:
            writer.write(annotated)
    if writer:
        writer.release()
