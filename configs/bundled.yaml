# The recipe of the bundled model:
#   segcert train DATA/slices --config configs/bundled.yaml -o bundle
scheme: segcert
exclude: [nih001111]  # Its labels follow the image's extreme noise.
from-scratch: true
phantom-steps: 4000
steps: 9000
batch-size: 4
learning-rate: 0.003
phantom-share: 0.15
validation: 0
seed: 0
