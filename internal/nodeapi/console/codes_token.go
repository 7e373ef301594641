package console

// TokenRequestDenied reports a pending certificate request that was denied when its bootstrap token was revoked or replaced.
const TokenRequestDenied Code = "token.request-denied"
