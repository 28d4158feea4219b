-- One row for each version of an act, with its council's name on that day and the classification in force.
-- The decisions are the rows that are vigente, and whose natureza is ATO or SUMULA.
select
    ato.id as ato_id,
    ato.origem,
    ato.id_dou,
    ato.id_planilha,
    ato.versao,
    not exists (
        select
        from ato as posterior
        where posterior.id_dou = ato.id_dou
            and posterior.versao > ato.versao
    ) as vigente,
    ato.data_publicacao,
    extract(year from ato.data_publicacao)::integer as ano,
    ato.orgao_id,
    orgao.sigla as orgao_sigla,
    orgao_nome.nome as orgao_nome,
    orgao.codigo_siorg,
    ato.tipo_ato,
    ato.ref_legal,
    ato.ementa,
    ato.conteudo,
    ato.edicao,
    ato.url,
    classificada.tipologia_sigla,
    classificada.revisor_tipo,
    classificada.confianca,
    classificada.classificado_em,
    ato.sintetico,
    ato.atos_na_materia,
    ato_natureza.natureza,
    ato_natureza.original_id,
    classificada.revisor_id,
    (
        select jsonb_object_agg(anotacao_vigente.variavel, anotacao_vigente.valor)
        from anotacao_vigente
        where anotacao_vigente.ato_id = ato.id
    ) as variaveis
from ato
inner join ato_natureza on ato_natureza.ato_id = ato.id
inner join orgao on orgao.id = ato.orgao_id
left join orgao_nome
    on orgao_nome.orgao_id = ato.orgao_id
    and daterange(orgao_nome.inicio, orgao_nome.fim, '[]') @> ato.data_publicacao
left join lateral (
    select
        classificacao_vigente.tipologia_sigla,
        classificacao_vigente.revisor_id,
        classificacao_vigente.revisor_tipo,
        classificacao_vigente.confianca,
        classificacao_vigente.classificado_em
    from classificacao_vigente
    where classificacao_vigente.ato_id = ato.id
    -- Keeps this a look-up by index for each act; as a plain join, the view would be computed whole.
    offset 0
) as classificada on true
