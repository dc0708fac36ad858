"""The members of `Fit`, in one base class for each topic. They validate arguments and delegate."""
