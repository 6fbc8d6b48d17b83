"""Mean average precision, by Darknet's protocol and by COCO's."""
