"""Poses with ONNX Runtime alone, and Pillow to read the photo: python onnx_runtime.py photo.jpg"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession("model.poses.onnx")  # from `posekit export default --poses`
names = json.loads(Path("model.poses.json").read_bytes())["names"]
image = np.asarray(ImageOps.exif_transpose(Image.open(sys.argv[1])).convert("RGB"))
xy, confidence, score, boxes = session.run(None, {"image": image})
for person, joints in enumerate(xy.astype(float).round(1).tolist()):
    print(f"{score[person]:.2f}", dict(zip(names, joints, strict=True)))
