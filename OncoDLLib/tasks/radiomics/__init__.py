"""MR radiomics under the six delineations of Bos et al. (2022)."""
