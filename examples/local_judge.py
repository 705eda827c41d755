"""A judge that runs on your own machine, with no key: --judge python:examples/local_judge.py:judge

It needs `pip install torch transformers`, and downloads a model of about 500 MB on first use. A model this small
misses a good deal, so see what with `gvss inject`.
"""

import io
from functools import cache
from threading import Lock

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# gvss calls a judge from several threads, and one call already keeps every core busy.
ONE_AT_A_TIME = Lock()


@cache
def loaded():
    processor = AutoProcessor.from_pretrained(MODEL, do_image_splitting=False)
    return processor, AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32).eval()


def judge(image_bytes: bytes, prompt: str) -> float:
    """The model's probability of yes, against no."""
    question = f'Does this picture show "{prompt}"? Answer Yes or No.'
    chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}]
    picture = Image.open(io.BytesIO(image_bytes)).convert("RGB")
    with ONE_AT_A_TIME, torch.inference_mode():
        processor, model = loaded()
        text = processor.apply_chat_template(chat, add_generation_prompt=True)
        logits = model(**processor(text=text, images=[picture], return_tensors="pt")).logits[0, -1]
        yes, no = (processor.tokenizer.encode(word, add_special_tokens=False)[0] for word in (" Yes", " No"))
    return torch.sigmoid(logits[yes] - logits[no]).item()
