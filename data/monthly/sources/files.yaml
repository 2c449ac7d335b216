type: file
root: .
