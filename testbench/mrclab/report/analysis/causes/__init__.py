"""Why a flow was slow.

Each suspect that has left evidence gets a rough estimate of the time that it cost, which only puts them in
order. A finding keeps what hosts and devices could tell apart from what the simulator adds.
"""

from mrclab.report.analysis.causes.finding import Finding
from mrclab.report.analysis.causes.inquiry import Inquiry
from mrclab.report.analysis.causes.survey import EndpointCause, endpoint_causes

__all__ = ["EndpointCause", "Finding", "Inquiry", "endpoint_causes"]
