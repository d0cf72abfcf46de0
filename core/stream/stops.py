"""The compiled loop stops for these reasons, beside a step's DONE, NEEDS_ROOM and ALARM.

Most concern the cursor's model and row.
"""

(
    ADMIT,  # The record has a new key, feature, category or label.
    ADD_LABEL,  # It has been predicted, so the model may now know of its label.
    ADMIT_LABEL,  # A late label is new to the model.
    UNFIT_LABEL,  # The task cannot take the label.
    WIDEN,  # `outputs` has too few columns.
    PACK_PENDING,
    PACK_MODELS,
    OVERFLOW,  # Too many records wait.
    RESAMPLE,  # The share of labels that can be learnt fairly may have risen.
    CHECK_DELAYS,  # It is time to check again whether one class's labels come sooner.
    CHECK_LABELS,  # The rules of the `labels` alarm are due.
    RETIRE,  # The idlest model has timed out.
    SHARE_MEMORY,  # The models' allowances are due.
    CHECK_MONITORS,  # The monitors' rules are due.
    REVIEW_MODEL,  # The model's types and names are due for a review.
    CLOCK,  # A clock has held back a leap, or gone back.
    BIND,  # The model cannot run yet, as when it was evicted.
) = range(3, 20)
