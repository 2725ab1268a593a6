"""Results published in Vysakh & Mayank 2023. They are only displayed, never used for tuning."""

#: TSS and accuracy, by data set and feature set.
PUBLISHED_SCORES: dict[tuple[str, str], tuple[float, float | None]] = {
    ("C24", "top5"): (0.63, 0.90),
    ("Cvar", "all"): (0.51, None),
    ("M24", "all"): (0.52, None),
    ("M24", "top5"): (0.69, 0.97),
}
PUBLISHED_THRESHOLDS = {"C24": 0.410, "Cvar": 0.461, "M24": 0.372}
PUBLISHED_TOP_FEATURE = {"C24": "TOTUSJH", "Cvar": "TOTUSJH", "M24": "ABSNJZH"}

#: TSS and accuracy for ≥M of the studies that the paper compares itself with, as it quotes them.
OTHER_STUDIES = {
    "Bobra & Couvidat 2015, SVM": (0.761, 0.924),
    "Nishizuka et al. 2017, SVM": (0.87, 0.988),
    "Nishizuka et al. 2017, k-NN": (0.912, 0.995),
    "Nishizuka et al. 2017, ERT": (0.71, 0.990),
    "Nishizuka et al. 2018, DeFN": (0.802, 0.858),
    "Florios et al. 2018, SVM": (0.59, 0.94),
    "Florios et al. 2018, RF": (0.74, 0.93),
    "Liu et al. 2019, LSTM": (0.79, 0.909),
    "Vysakh & Mayank 2023": (0.69, 0.97),
}
