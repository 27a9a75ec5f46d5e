"""
Topics from text
================

Multinomial units model a document's word counts, given its length. The documents here
are the docstrings of scikit-learn's estimators, so there is nothing to download.
"""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils import all_estimators

from sklearn_exprbm import ExpRBM

names, documents = zip(*((n, cls.__doc__) for n, cls in all_estimators()), strict=True)
counter = CountVectorizer(
    token_pattern="[a-z]{4,}", stop_words="english", min_df=5, max_df=0.4
)
counts = counter.fit_transform(documents)
words = counter.get_feature_names_out()

rbm = ExpRBM(12, visible_units="multinomial", n_iter=150, random_state=0).fit(counts)

# %%
# Each hidden unit is a topic: the words that it makes commoner, and its best document.
H = rbm.transform(counts)
usual = np.asarray(counts.mean(axis=0)).ravel()
for weights, activity in zip(rbm.components_, H.T, strict=True):
    top = np.argsort(-weights * np.sqrt(usual))[:6]
    print(f"{names[activity.argmax()]:30}", *words[top])

# %%
# A sample is a bag of words, of any length.
print(*np.repeat(words, rbm.sample(total=15)[0].astype(int)))
