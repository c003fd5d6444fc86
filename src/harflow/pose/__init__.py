"""Human pose estimation from video with BlazePose (Bazarevsky et al. 2020)."""
