from pathlib import Path

import numpy as np
import pytest

from pydarknet.media.charts import Series, line_chart, save_chart
from pydarknet.media.opencv import cv2
from pydarknet.media.text_rendering import drawable


def test_the_picture_shows_the_line_where_its_values_are():
    figure = line_chart([Series("a", np.array([0, 4]), np.array([2, 0]))], "x", "y", (4, 2))
    image = cv2.imread(str(save_chart(figure, Path("chart.png"))))

    def is_blue(x, y):
        column, row = figure.axes[0].transData.transform((x, y))
        blue, _, red = image[len(image) - round(row), round(column)].tolist()
        return blue > red + 50

    assert [is_blue(1, 1.5), is_blue(3, 0.5), is_blue(3, 1.5)] == [True, True, False]


@pytest.mark.parametrize("name", ["_hidden", "$5 or $\\bad", "собака", "狗"])
def test_names_stay_text(name, charts):
    label = drawable(name, "class 7")
    save_chart(line_chart([Series(label, np.arange(2), np.arange(2))], "x", "y", (1, 1)), Path("chart.png"))
    assert [*charts["chart.png"].lines] == [label]
