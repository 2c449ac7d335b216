type: transform
